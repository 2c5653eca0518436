"""Runs an agent through a script, in folders of its own."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from generalist.conformance import Reply, Request, ScriptedServer

from .agents import Agent

TIMEOUT_SECONDS = 600
WATCH_SECONDS = 0.02


class TrialFailed(Exception):
    """The agent did not do the work, so there is nothing to measure."""


@dataclass(frozen=True)
class Trial:
    started: float
    requests: list[Request]

    @property
    def prompt_bytes(self) -> int:
        """The size of the first request's system text and tool schemas."""
        body = self.requests[0].body
        texts = [json.dumps(body["tools"], ensure_ascii=False, separators=(",", ":"))]
        texts.append(body.get("instructions") or "")
        for message in body.get("messages") or body["input"]:
            if message.get("role") not in ("system", "developer"):
                continue
            if isinstance(content := message["content"], str):
                texts.append(content)
            else:
                texts.extend(part["text"] for part in content)
        return len("".join(texts).encode())

    def result(self, index: int) -> str:
        """The tool's result that a request ends with, in Chat Completions or in Responses."""
        body = self.requests[index].body
        if "messages" in body:
            return str(body["messages"][-1]["content"])
        return str(body["input"][-1].get("output"))

    def printed(self, index: int) -> str:
        """The first line of the result that a request ends with. The rest is the agent's notes."""
        return self.result(index).partition("\n")[0]

    def expect_result(self, index: int, text: str) -> None:
        """Check that a request ends with a tool's result that holds `text`."""
        result = self.result(index)
        if text not in result:
            raise TrialFailed(f"a tool's result lacks {text!r}: {result[-1000:]}")


@dataclass(frozen=True)
class Rig:
    agent: Agent
    folder: Path

    def run(
        self,
        *replies: Reply | Callable[[Request], Reply],
        answer: str | Callable[[Request], Reply] = "Done.",
        watch: Callable[[int], None] = lambda pid: None,
    ) -> Trial:
        """Play `replies` and the `answer`, calling `watch` with the process id as it runs."""
        with ScriptedServer(*replies, answer) as server, tempfile.TemporaryFile() as output:
            env = self.environment(server.openai_url)
            started = time.monotonic()
            process = subprocess.Popen(
                [*self.agent.command, "Do the task."],
                cwd=self.folder / "project",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            status = _wait(process, watch)
            if status != 0 or server.rejections or len(server.requests) != len(replies) + 1:
                output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
                raise TrialFailed(
                    f"{self.agent.name} exited with {status} after {len(server.requests)} of "
                    f"{len(replies) + 1} requests. {' '.join(server.rejections)}\n"
                    + output.read().decode(errors="replace")
                )
        return Trial(started, server.requests)

    def environment(self, url: str) -> dict[str, str]:
        """Built from nothing, so that no key, proxy or PYTHON* variable gets in."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "LANG": "C.UTF-8",
            **self.agent.configure(self.folder / "home", url),
        }


@contextmanager
def rig(agent: Agent) -> Iterator[Rig]:
    """Give an agent an empty project, home and temporary folder, and remove them afterwards."""
    # Not the default folder, which on macOS leaves too little room for a socket's path.
    with tempfile.TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        for name in ("project", "home", "tmp"):
            Path(folder, name).mkdir()
        yield Rig(agent, Path(folder))


def _wait(process: subprocess.Popen[bytes], watch: Callable[[int], None]) -> int:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        while process.poll() is None and time.monotonic() < deadline:
            watch(process.pid)
            time.sleep(WATCH_SECONDS)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    return process.wait()
