"""The `python` tool."""

import asyncio
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from generalist.core import (
    JsonObject,
    StatefulTool,
    Tool,
    ToolContext,
    ToolError,
    ToolSpec,
    as_tool,
)
from generalist.tools._code.bridge import Bridge
from generalist.tools._code.catalogue import by_function_name, describe, entry
from generalist.tools._code.script import Script
from generalist.tools._code.settings import KernelSettings
from generalist.tools._code.worker import Worker
from generalist.tools._guest.command_output import with_note
from generalist.tools._output.capture import Capture
from generalist.tools._processes.environment import child_environment
from generalist.tools._processes.family import Family

_PARAMETERS: JsonObject = {
    "type": "object",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
    "additionalProperties": False,
}
_LOST_BEFORE = "Python was restarted before this script, so earlier variables were lost."
_LOST_NOW = "All variables were lost. The next script starts in a new Python."
_SHORTEST_RESULT = 1_000
# A socket's path holds about 104 bytes, and our names below the temporary folder take up to 50.
_LONGEST_TEMPORARY_PATH = 50


class CodeMode:
    """A tool called `python` that runs scripts, in which `tools` are functions.

    Scripts start in `cwd` (by default, the current folder), and get `environment` (by default,
    ours) without provider keys or our own virtualenv. They run one at a time, with no sandbox.
    """

    def __init__(
        self,
        tools: Iterable[Tool | Callable[..., Any]],
        *,
        cwd: Path | None = None,
        environment: Mapping[str, str] | None = None,
        settings: KernelSettings | None = None,
    ) -> None:
        self._tools = by_function_name(map(as_tool, tools))
        self._cwd = Path(cwd or ".").absolute()
        self._environment = child_environment(environment)
        self._settings = settings or KernelSettings()
        self._catalogue = [entry(name, tool.spec) for name, tool in self._tools.items()]
        self.spec = ToolSpec(
            "python",
            describe(self._catalogue, self._settings),
            _PARAMETERS,
            bridges=tuple(tool.spec for tool in self._tools.values()),
        )
        self._one_at_a_time = asyncio.Lock()
        self._numbers = itertools.count(1)
        self._home: tuple[Family, Path] | None = None
        self._worker: Worker | None = None
        self._loss_untold = False

    def validate(self, arguments: JsonObject) -> None:
        if set(arguments) != {"code"} or not isinstance(arguments["code"], str):
            raise ToolError('python takes one argument, the script as text: {"code": "..."}.')

    def prepare(self) -> None:
        """Start Python in the background. Nothing in the project is read or run."""
        if not self._one_at_a_time.locked():
            with suppress(OSError):  # `run` tries again, and reports it.
                self._launch()

    async def run(self, arguments: JsonObject, context: ToolContext) -> str:
        """Return what the script printed, or raise `ToolError` with that and the traceback."""
        self.validate(arguments)
        async with self._one_at_a_time:
            try:
                return await self._run(str(arguments["code"]), context)
            finally:
                if (worker := self._worker) and worker.used and not self._settings.persistent:
                    self._worker = None
                    await worker.aclose()

    async def aclose(self) -> None:
        """End Python and what scripts started, and close the tools. A later call starts afresh."""
        stateful = [tool for tool in self._tools.values() if isinstance(tool, StatefulTool)]
        closings = [self._shut_down(), *(tool.aclose() for tool in stateful)]
        for outcome in await asyncio.gather(*closings, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _run(self, code: str, context: ToolContext) -> str:
        family, folder, worker = await self._get_ready()
        notes = [*self._restore_cwd(), *([_LOST_BEFORE] if self._loss_untold else [])]
        bridge = Bridge(folder / f"bridge-{next(self._numbers)}", self._tools, context)
        async with Capture(context) as capture, bridge:
            script = Script(family, worker, bridge, context)
            ending = await script.run(code, capture.inlet, self._settings.timeout)
        notes.append(ending.note)
        if self._settings.persistent and not worker.process.running:
            notes.append(_LOST_NOW)
            await self._shut_down()
        lines = [f"[{note}]" for note in notes if note]
        if bridge.failed_commands and bridge.last_failure not in capture.ending(_SHORTEST_RESULT):
            count, last = bridge.failed_commands, bridge.last_failure
            lines.append(f"[tools.bash: {count} did not exit with 0. The last:] {last}")
        if bridge.denied.done():
            lines.append(bridge.denied.result())  # Or the gate would add it, past the limit.
        footer = "\n".join(lines)
        text = with_note(await capture.result(reserve=len(footer) + 1), footer)
        self._loss_untold = False
        if ending.failed:
            raise ToolError(text)
        return text

    async def _get_ready(self) -> tuple[Family, Path, Worker]:
        died = self._worker and not self._worker.process.running
        if died or (self._home and not self._home[1].is_dir()):
            await self._shut_down()
        family, folder, worker = self._launch()
        try:
            await worker.ready()
        except Exception:
            await self._shut_down()
            raise
        return family, folder, worker

    def _launch(self) -> tuple[Family, Path, Worker]:
        if not self._home:
            folder = _private_folder()
            self._home = Family(self._environment, folder), folder
        if not self._worker:
            setup = {"cwd": str(self._cwd), "catalogue": self._catalogue}
            self._worker = Worker(*self._home, setup, persistent=self._settings.persistent)
        return *self._home, self._worker

    def _restore_cwd(self) -> list[str]:
        if self._cwd.is_dir():
            return []
        self._cwd.mkdir(parents=True)
        return ["The project folder was missing, and has been created empty."]

    async def _shut_down(self) -> None:
        home, worker = self._home, self._worker
        self._home = self._worker = None
        self._loss_untold |= bool(worker and worker.used and self._settings.persistent)
        try:
            if home:
                await home[0].aclose()
        finally:
            if worker:
                await worker.aclose()


def _private_folder() -> Path:
    parent = tempfile.gettempdir()
    fits = len(os.fsencode(parent)) <= _LONGEST_TEMPORARY_PATH
    return Path(tempfile.mkdtemp(prefix="generalist-", dir=parent if fits else "/tmp"))
