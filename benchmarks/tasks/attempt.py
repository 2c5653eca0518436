"""Giving one task to the real command, and reading what happened from its events."""

import json
import os
import shutil
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from ..agents import GENERALIST
from ..trial import TrialFailed
from .task import Task

FORMATS = {
    "code": {"tool_format": "native"},
    "direct": {"tool_format": "native", "code_mode": False},
    "fenced": {"tool_format": "fenced"},
}
_BAD_USAGE = 2


@dataclass(frozen=True)
class Result:
    solved: bool
    rounds: int
    tokens: int


@dataclass(frozen=True)
class Desk:
    """Every task is done at the same path, so that a provider can cache the system prompt."""

    folder: Path
    flags: Sequence[str]
    variables: Mapping[str, str]

    def attempt(self, task: Task, format: str, transcript: Path) -> Result:
        project, home = self.folder / "project", self.folder / "home"
        for each in (project, home):
            shutil.rmtree(each, ignore_errors=True)
            each.mkdir(mode=0o700)
        task.set_up(project)
        _configure(home, format)
        done = subprocess.run(
            [GENERALIST.command[0], "run", "--json", "--policy=scoped", *self.flags, task.prompt],
            cwd=project,
            env={**os.environ, **self.variables, "GENERALIST_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,  # With no terminal, it has nobody to ask.
        )
        if done.returncode == _BAD_USAGE:
            raise TrialFailed(done.stderr)
        transcript.write_text(done.stdout)
        events = list(map(json.loads, done.stdout.splitlines()))
        answer = "".join(event["answer"] for event in events if event["type"] == "turn_ended")
        rounds = sum(event["type"] == "request_started" for event in events)
        return Result(task.is_solved(project, answer), rounds, _tokens(events))


def _configure(home: Path, format: str) -> None:
    """Of the user's own profile, only the keys and the providers."""
    own = Path(os.environ.get("GENERALIST_HOME") or Path.home()).expanduser()
    keys, config = own / ".generalist.env", own / ".generalist/config.toml"
    if keys.is_file():
        shutil.copy(keys, home)
    written = tomllib.loads(config.read_text("utf-8-sig")) if config.is_file() else {}
    settings = {"agent": FORMATS[format], "providers": written.get("providers", {})}
    (home / ".generalist").mkdir()
    (home / ".generalist/config.toml").write_text(tomlkit.dumps(settings))


def _tokens(events: Sequence[Any]) -> int:
    """A reply that is cut at its fence reports nothing, and counts as the next one's input."""
    total = unreported = 0
    for event in events:
        if event["type"] == "request_started":
            unreported += 1
        elif event["type"] == "usage_reported":
            total += unreported * event["usage"]["input_tokens"] + event["usage"]["output_tokens"]
            unreported = 0
    return total
