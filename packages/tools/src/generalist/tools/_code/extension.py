"""The extension that offers the `/kernel` commands and the `install` tool."""

import asyncio
from collections.abc import Sequence
from functools import cached_property

from generalist.core import Extension, SlashCommand, TableShown, Tool, ToolError
from generalist.core._internal import one_line
from generalist.host.processes.group import Child
from generalist.tools._code.installer import Installer
from generalist.tools._code.mode import CodeMode
from generalist.tools._surroundings import Surroundings

_MOST_RECALLED = 40
_LONGEST_RECALLED = 60


class KernelExtension(Extension):
    """Lets the user inspect and restart the Python of `code_mode`, and scripts add libraries.

    After a compaction, it also reminds the model of the variables that Python still has.
    """

    def __init__(self, code_mode: CodeMode, surroundings: Surroundings) -> None:
        self._supervisor = code_mode.supervisor
        self._supervisor.overlays = surroundings.profile.absolute() / "overlays"

    def tools(self) -> Sequence[Tool]:
        return () if self.unavailable() else (self._installer,)

    def unavailable(self) -> dict[str, str]:
        if self._installer.possible:
            return {}
        return {"install": "It needs uv or pip on PATH: pipx install uv"}

    def commands(self) -> Sequence[SlashCommand]:
        summary = "Show the Python that runs scripts"
        return (
            SlashCommand("/kernel", summary, self._status, immediate=True),
            SlashCommand("/kernel status", summary, self._status, immediate=True),
            SlashCommand(
                "/kernel restart", "Start Python afresh, with no variables", self._restart
            ),
        )

    async def after_compaction(self) -> str:
        supervisor = self._supervisor
        if supervisor.lock.locked() or not supervisor.settings.persistent:
            return ""
        async with supervisor.lock:
            process = supervisor.process
            if not (process and process.scripts_run and process.child.running):
                return "Python has no variables now."
            try:
                variables = await process.variables()
            except OSError:  # A thread that a script left running may keep Python from answering.
                return "Python still has its variables. dir() lists them."
        if not variables:
            return "Python has no variables now."
        shown = [one_line(each, _LONGEST_RECALLED) for each in variables[:_MOST_RECALLED]]
        if len(variables) > len(shown):
            shown.append("and more, which dir() lists")
        return f"Python variables that are still there, newest first: {', '.join(shown)}"

    @cached_property
    def _installer(self) -> Installer:
        return Installer(self._supervisor)

    async def _status(self, _: str) -> TableShown:
        supervisor = self._supervisor
        rows = {
            "State": "not started",
            "Interpreter": self._interpreter(),
            "Variables": "kept" if supervisor.settings.persistent else "not kept between scripts",
            "Libraries": ", ".join(map(str, supervisor.library_folders())),
        }
        process = supervisor.process
        if process and process.child.running:
            rows["State"] = "running a script" if supervisor.lock.locked() else "idle"
            rows["Version"] = process.version or "starting"
            rows["Scripts run"] = str(process.scripts_run)
            rows["Process"] = await asyncio.to_thread(_describe_process, process.child)
        return TableShown("Kernel", ("Fact", "Value"), tuple(rows.items()))

    async def _restart(self, _: str) -> str:
        async with self._supervisor.lock:
            await self._supervisor.shut_down()
        return "The next script starts in a new Python, with no variables."

    def _interpreter(self) -> str:
        try:
            return self._supervisor.interpreter()
        except ToolError as error:
            return str(error)


def _describe_process(child: Child) -> str:
    import psutil  # Slow to import.

    pid = child.pid
    try:
        return f"{pid}, using {psutil.Process(pid).memory_info().rss >> 20:,} MiB"
    except psutil.Error:
        return str(pid)
