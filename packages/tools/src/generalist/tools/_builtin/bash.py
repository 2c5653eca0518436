"""The `bash` tool."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from generalist.core import ToolContext, ToolError, tool
from generalist.core._internal import JsonObject, Limits, lazy_regex
from generalist.host.environment import child_environment
from generalist.host.output import OutputCapture
from generalist.host.processes.group import ProcessGroup, describe_exit
from generalist.host.sandbox.optional import (
    during_call,
    explain,
    find_program,
    shared_folder,
    wait_for_exit,
)
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._builtin.files.seen import SeenFiles
from generalist.tools._builtin.shell import Variables, shell_launcher
from generalist.tools._code.guest.command_output import CommandOutput, with_note

_TIMED_OUT = 124  # As timeout(1) reports it.
LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 KiB.
_WANTED_TERMINAL = lazy_regex(
    r"not (to |from )?a (tty|terminal)|no tty|/dev/tty|terminal is required|must be a terminal"
    r"|terminal prompts disabled|inappropriate ioctl|error opening terminal|failed tty",
    re.IGNORECASE,
)
_NO_TERMINAL = (
    "Commands have no terminal and no input here. "
    "Use a non-interactive form or process_start(command, tty=True), or ask the user to run it."
)


class Bash:
    """The `bash` tool, which runs each command in a new shell.

    What a command leaves running in the background lasts until `aclose`, or until the sandbox is
    turned on or off.
    """

    def __init__(
        self,
        cwd: Path,
        environment: Mapping[str, str] | None,
        sandbox: Sandbox | None,
        seen: SeenFiles,
    ) -> None:
        self._seen = seen
        self._cwd = cwd
        self._sandbox = sandbox
        self._environment = child_environment(environment)
        self._group: ProcessGroup | None = None
        self._tool = tool(self._bash, name="bash", confined=self._confined if sandbox else None)
        self.spec = replace(self._tool.spec, cuts_output=True)
        if sandbox:
            sandbox.on_change(self.aclose)

    def validate(self, arguments: JsonObject) -> None:
        self._tool.validate(arguments)
        if "\0" in str(arguments["command"]):
            raise ToolError(r"A command cannot hold a NUL character. Write it as printf '\0'.")

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        return await self._tool.run(arguments, context)

    def prepare(self) -> None:
        """A shell starts too quickly to need warming up."""

    async def aclose(self) -> None:
        group = self._group
        self._group = None
        if group:
            await group.aclose()

    @cached_property
    def _shell(self) -> str:
        return find_program(self._sandbox, "bash", self._environment) or "/bin/bash"

    def _confined(self, arguments: JsonObject) -> bool:
        # The arguments are not converted yet, so anything but a real False may mean "outside".
        inside = arguments.get("outside", False) is False
        return inside and bool(self._sandbox and self._sandbox.is_on)

    async def _bash(
        self,
        context: ToolContext,
        command: str,
        timeout: Annotated[float, Limits(gt=0, allow_inf_nan=False)] = 120,
        outside: bool = False,
        cwd: str = ".",
        env: Variables | None = None,
    ) -> str:
        """Run a shell command. Returns its output, with .exit_code.

        Each command gets a new shell in `cwd`, with no terminal and no input, so `cd` and `export`
        end with it. `env` sets variables for it, and a value of None removes one.
        The output is stdout and stderr together. A non-zero exit is reported, not raised.
        After `timeout` seconds the command is ended, with exit code 124.
        Start a server or watcher with process_start if it is offered, or `command >log 2>&1 &`.
        In a sandbox, `outside` asks the user to let this one command run without it.
        """
        if outside and self._sandbox and self._sandbox.is_read_only:
            raise ToolError("This work only reads, so no command can leave the sandbox.")
        shell = shell_launcher(self._shell, self._cwd, cwd, env)
        started = time.monotonic()
        async with (
            self._seen.during_command(command, cwd),
            OutputCapture(context, folder=shared_folder(self._sandbox)) as capture,
        ):
            status = await self._execute(shell, command, timeout, capture.inlet, outside=outside)
        exit_code, note = _outcome(status, timeout)
        ending = capture.ending(4_000)
        cause = "" if outside else await explain(self._sandbox, ending, started, self._cwd / cwd)
        if exit_code and not cause and _WANTED_TERMINAL.search(ending):
            cause = _NO_TERMINAL
        if cause:
            note = with_note(f"[{cause}]", note)
        return CommandOutput(await capture.result(reserve=len(note) + 1), exit_code, note)

    async def _execute(
        self, shell: list[str], command: str, timeout: float, output: int, *, outside: bool
    ) -> int | None:
        """The exit status, or `None` if time ran out."""
        with _shell_arguments(command, shared_folder(self._sandbox)) as arguments:
            return await self._wait_for([*shell, *arguments], timeout, output, outside=outside)

    async def _wait_for(
        self, words: list[str], timeout: float, output: int, *, outside: bool
    ) -> int | None:
        self._group = self._group or ProcessGroup(self._environment, sandbox=self._sandbox)
        with during_call(self._sandbox):
            child = self._group.start(words, cwd=self._cwd, output=output, outside=outside)
            try:
                return await wait_for_exit(self._sandbox, child, timeout)
            finally:
                if not child.exited.done():
                    await child.end()


@contextmanager
def _shell_arguments(command: str, folder: Path | None) -> Iterator[list[str]]:
    """The arguments that give a shell the command. A very long one goes through a file."""
    encoded = os.fsencode(command)
    if len(encoded) <= LONGEST_ARGUMENT:
        yield ["-c", "--", command, "bash"]
        return
    with tempfile.NamedTemporaryFile(prefix="generalist-command-", dir=folder) as file:
        file.write(encoded)
        file.flush()
        yield [file.name]


def _outcome(status: int | None, timeout: float) -> tuple[int, str]:
    """The exit code to report, and the note about it."""
    if status is None:
        return _TIMED_OUT, (
            f"[Timed out after {timeout:g} s and was ended: exit code {_TIMED_OUT}. "
            "Give a larger timeout, or run it in the background.]"
        )
    if status < 0:
        return 128 - status, f"[The command {describe_exit(status)}: exit code {128 - status}]"
    return status, f"[exit code {status}]" if status else ""
