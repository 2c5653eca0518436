"""The `python` tool."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from generalist.core import StatefulTool, Tool, ToolContext, ToolError, ToolSpec
from generalist.core._internal import JsonObject, as_tool
from generalist.host.environment import child_environment
from generalist.host.output import OutputCapture
from generalist.host.sandbox.optional import (
    confinement,
    explain_failure,
    guard_new_repositories,
    shared_folder,
)
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._code.bridge import Bridge
from generalist.tools._code.catalogue import Catalogue
from generalist.tools._code.guest.command_output import with_note
from generalist.tools._code.guest.libraries import hint_for_command
from generalist.tools._code.guide import describe
from generalist.tools._code.python import Python
from generalist.tools._code.script import Script
from generalist.tools._code.settings import KernelSettings
from generalist.tools._surroundings import require_project

_PARAMETERS: JsonObject = {
    "type": "object",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
    "additionalProperties": False,
}
_LOST_BEFORE = "Python was restarted before this script, so earlier variables were lost."
_LOST_EARLIER = "Variables from before the interrupted script are gone. Those that it set remain."
_LOST_NOW = "All variables were lost. The next script starts in a new Python."
_SHORTEST_RESULT = 1_000


class CodeMode:
    """A tool called `python` that runs scripts, in which `tools` are functions.

    Scripts start in `cwd` (by default, the current folder), and get `environment` (by default,
    ours) without provider keys or our own virtualenv. They run one at a time, inside `sandbox`
    while that is on.
    """

    def __init__(
        self,
        tools: Iterable[Tool | Callable[..., Any]],
        *,
        cwd: Path | None = None,
        environment: Mapping[str, str] | None = None,
        settings: KernelSettings | None = None,
        sandbox: Sandbox | None = None,
    ) -> None:
        made = list(map(as_tool, tools))
        for name, count in Counter(tool.spec.name for tool in made).items():
            if count > 1:
                raise ValueError(f"Two tools would be called tools.{name}. Rename one.")
        self._python = Python(
            Path(cwd or ".").absolute(),
            child_environment(environment),
            settings or KernelSettings(),
            sandbox,
        )
        if sandbox:
            sandbox.on_change(self._python.shut_down)
        self._catalogue = Catalogue(made)
        self._spec: ToolSpec | None = None
        self._owns_tools = True
        self._numbers = itertools.count(1)

    @property
    def spec(self) -> ToolSpec:
        if not self._spec:
            description = describe(self._catalogue, self._python.settings)
            self._spec = ToolSpec(
                "python",
                description,
                _PARAMETERS,
                bridges=self._catalogue.specs,
                confined=confinement(self._python.sandbox),
                cuts_output=True,
            )
        return self._spec

    def offer(self, tools: Iterable[Tool]) -> Sequence[Tool]:
        """Make these the tools of later scripts, and return what to offer the model: this alone.

        Variables are kept, and a script that is running keeps the tools that it began with.
        """
        catalogue = Catalogue(tools)
        if not catalogue.is_same_as(self._catalogue):
            self._catalogue = catalogue
            self._spec = None
        return [self]

    def sibling(self, tools: Iterable[Tool | Callable[..., Any]]) -> "CodeMode":
        """A separate Python with the same folder, environment, settings, sandbox and libraries.

        It only borrows `tools`, so closing it leaves them open.
        """
        ours = self._python
        other = CodeMode(tools, cwd=ours.cwd, environment=ours.environment, settings=ours.settings)
        other._python.overlays = ours.overlays
        other._owns_tools = False
        other._python.sandbox = ours.sandbox  # It ends with its turn, so before any change.
        return other

    def validate(self, arguments: JsonObject) -> None:
        if set(arguments) != {"code"} or not isinstance(arguments["code"], str):
            raise ToolError('python takes one argument, the script as text: {"code": "..."}.')

    def prepare(self) -> None:
        """Start Python in the background. Nothing in the project is read or run."""
        self._python.warm_up()

    async def run(self, arguments: JsonObject, context: ToolContext) -> str:
        """Return what the script printed, or raise `ToolError` with that and the traceback."""
        self.validate(arguments)
        async with self._python.turn:
            try:
                return await self._run(str(arguments["code"]), context)
            finally:
                await self._python.finish_script()

    async def aclose(self) -> None:
        """End Python and what scripts started, and close the tools. A later call starts afresh."""
        owned = self._catalogue.tools.values() if self._owns_tools else ()
        stateful = [tool for tool in owned if isinstance(tool, StatefulTool)]
        closings = [self._python.shut_down(), *(tool.aclose() for tool in stateful)]
        for outcome in await asyncio.gather(*closings, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    async def _run(self, code: str, context: ToolContext) -> str:
        python = self._python
        catalogue = self._catalogue
        require_project(python.cwd)
        notes: list[str] = []
        family, folder, worker = await python.ready()
        await worker.offer(catalogue)
        if python.loss_untold:  # A script that was interrupted had no result to say it in.
            notes.append(_LOST_EARLIER if worker.scripts else _LOST_BEFORE)
        address = None if worker.fenced else folder / f"bridge-{next(self._numbers)}"
        bridge = Bridge(address, catalogue.tools, context)
        async with OutputCapture(context, folder=shared_folder(python.sandbox)) as capture, bridge:
            script = Script(family, worker, bridge, context)
            with guard_new_repositories(python.sandbox) as repository_notes:
                ending = await script.run(code, capture.inlet, python.settings.timeout)
        notes += [*repository_notes, ending.note]
        if ending.failed and not bridge.denied.done():
            notes.append(explain_failure(python.sandbox, capture.ending(_SHORTEST_RESULT)))
        if module := bridge.missing_module:
            can_install = "install" in catalogue.tools
            hint = partial(hint_for_command, module, python.cwd, can_install=can_install)
            notes.append(await asyncio.to_thread(hint))
        if python.settings.persistent and not worker.process.running:
            notes.append(_LOST_NOW)
            await python.shut_down()
        lines = [f"[{note}]" for note in notes if note]
        if bridge.failed_commands and bridge.last_failure not in capture.ending(_SHORTEST_RESULT):
            count = bridge.failed_commands
            last = bridge.last_failure
            lines.append(f"[tools.bash: {count} did not exit with 0. The last:] {last}")
        if bridge.denied.done():
            lines.append(bridge.denied.result())  # Or the gate would add it, past the limit.
        footer = "\n".join(lines)
        text = with_note(await capture.result(reserve=len(footer) + 1), footer)
        python.loss_untold = False
        if ending.failed:
            raise ToolError(text)
        return text
