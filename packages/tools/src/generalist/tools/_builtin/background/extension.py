"""The process tools, and `/ps`."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from generalist.core import (
    CommandError,
    Extension,
    Notice,
    SlashCommand,
    TableShown,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from generalist.core._internal import Limits, one_line
from generalist.host.environment import child_environment
from generalist.host.sandbox.localhost import has_own_localhost
from generalist.host.sandbox.optional import confinement, explain, find_program
from generalist.tools._builtin.background.ports import PublishedPorts, check_publishable
from generalist.tools._builtin.background.process import BackgroundProcess
from generalist.tools._builtin.shell import Variables, shell_launcher
from generalist.tools._surroundings import Surroundings

if TYPE_CHECKING:
    from regex import Pattern

_MOST_RUNNING = 16
_MOST_KEPT = 32
_LONGEST_COMMAND = 100_000
_LONGEST_LABEL = 200
_LONGEST_REMINDER = 80
_SEARCH_TIMEOUT = 2
_NOT_PUBLISHED = (
    "No port is published, as no user is at this machine. "
    "Your own commands and tools still reach the server."
)

_Ports = Annotated[list[Annotated[int, Limits(ge=1, le=65535)]], Limits(max_length=8)]


class Processes(Extension):
    """The `process_*` tools and `/ps`, for commands that keep running between calls.

    A process outlives scripts and conversations. It ends when it is stopped, when the sandbox is
    turned on or off, or when we exit. The `ports_in_settings` cannot be published from a sandbox,
    and none can unless it `may_publish`.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        ports_in_settings: Callable[[], Collection[int]] = tuple,
        *,
        may_publish: bool = True,
    ) -> None:
        self._surroundings = surroundings
        self._ports_in_settings = ports_in_settings
        self._may_publish = may_publish
        self._processes: dict[int, BackgroundProcess] = {}
        self._numbers = itertools.count(1)
        if surroundings.sandbox:
            surroundings.sandbox.on_change(self._stop_all)

    @property
    def has_running(self) -> bool:
        return bool(self._running())

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("/ps", "List the background processes", self._show, immediate=True),
            SlashCommand(
                "/ps stop ID",
                "Stop a background process",
                self._stop_for_user,
                immediate=True,
                suggest=lambda: map(str, self._running()),
            ),
        )

    async def after_compaction(self) -> str:
        lines = [
            f"{number}: {one_line(self._processes[number].label, _LONGEST_REMINDER)}"
            for number in self._running()
        ]
        heading = "Background processes that are still running, by id:"
        return "\n".join([heading, *lines]) if lines else ""

    async def aclose(self) -> None:
        processes = self._processes
        self._processes = {}
        await asyncio.gather(*(process.stop() for process in processes.values()))

    async def _stop_all(self) -> None:
        await asyncio.gather(*(process.stop() for process in self._processes.values()))

    @cached_property
    def _tools(self) -> tuple[Tool, ...]:
        confined = confinement(self._surroundings.sandbox)
        return (
            tool(self._start, name="process_start", family="process", confined=confined),
            tool(self._read, name="process_read", family="process", harmless=True),
            tool(self._write, name="process_write", family="process", confined=confined),
            tool(self._stop, name="process_stop", family="process", confined=confined),
            tool(self._list, name="process_list", family="process", harmless=True),
        )

    async def _start(
        self,
        context: ToolContext,
        command: str,
        tty: bool = False,
        cwd: str = ".",
        env: Variables | None = None,
        ports: _Ports | None = None,
    ) -> int:
        """Start a shell command in the background, such as a server or watcher. Returns its id.

        It runs until it ends or process_stop(id). `cwd` and `env` are as for bash. `tty` gives it
        a terminal, for an interactive program such as a REPL, a debugger or one that prompts.
        It needs no `&`. process_read(id, wait_for="Listening") waits until it is ready.
        Your tools reach its localhost ports anyway. `ports=[8000]` lets the user open them too.
        """
        if "\0" in command or len(os.fsencode(command)) > _LONGEST_COMMAND:
            raise ToolError("A command holds up to 100,000 bytes and no NUL. Put it in a file.")
        project = self._surroundings.cwd
        sandbox = self._surroundings.sandbox
        environment = child_environment(self._surroundings.environment)
        bash = find_program(sandbox, "bash", environment) or "/bin/bash"
        shell = shell_launcher(bash, project, cwd, env)
        await self._forget_oldest()
        ports = list(dict.fromkeys(ports or ()))
        if ports and sandbox and sandbox.is_on and not self._may_publish:
            context.remark(_NOT_PUBLISHED)
            ports = []
        redactor = context.redactor()
        with ExitStack() as cleanup:
            if published := await self._publish(ports):
                cleanup.callback(published.close)
            self._check_room()
            process = BackgroundProcess(
                shell, command, project, environment, redactor, sandbox, tty=tty, ports=ports
            )
            process.on_end(cleanup.pop_all().close)
        number = next(self._numbers)
        self._processes[number] = process
        if ports and self.host:
            urls = ", ".join(process.urls)
            self.host.emit(Notice(f"Process {number} is at {urls}. /ps stop {number} ends it."))
        return number

    def _check_room(self) -> None:
        running = self._running()
        if len(running) >= _MOST_RUNNING:
            raise ToolError(f"{len(running)} processes are running. Stop one of {running} first.")

    async def _publish(self, ports: Sequence[int]) -> PublishedPorts | None:
        """Returns `None` where the command will be on the user's loopback in any case."""
        sandbox = self._surroundings.sandbox
        if not (ports and sandbox and sandbox.is_on):
            return None
        if sandbox.is_read_only:
            raise ToolError("Nothing was started: lockdown publishes no ports. Leave out `ports`.")
        listed = (each.port for each in sandbox.network.access.listed.on_loopback())
        in_settings = {*listed, *await asyncio.to_thread(self._ports_in_settings)}
        for port in ports:
            check_publishable(port, in_settings)
        if not has_own_localhost():
            return None
        published = PublishedPorts(sandbox)
        await published.open(ports)
        return published

    async def _read(
        self,
        context: ToolContext,
        id: int,
        wait_for: str = "",
        timeout: Annotated[float, Limits(ge=0, le=3600)] = 30,
    ) -> dict[str, Any]:
        """Read a background process's new output: {output, running, exit_code, matched}.

        It returns at once, unless `wait_for` is a regular expression: then it waits until the new
        output matches, the process ends or `timeout` seconds pass. Output is stdout and stderr
        together. `unread` counts any characters that are left for the next call.
        """
        process = self._process(id)
        matched = await _wait_for_match(process, wait_for, timeout) if wait_for else None
        report = _report(process, context)
        sandbox = self._surroundings.sandbox
        cwd = self._surroundings.cwd
        if cause := await explain(sandbox, report["output"][-4_000:], process.explained, cwd):
            report["note"] = cause
            process.explained = time.monotonic()
        return report | {"matched": matched}

    async def _write(self, id: int, text: str, close: bool = False) -> None:
        """Write text to a background process's standard input. No newline is added.

        `close` then sends the end of the input. On a terminal, chr(3) is Ctrl-C.
        """
        await self._process(id).write(text.encode(errors="replace"), close=close)

    async def _stop(self, context: ToolContext, id: int) -> dict[str, Any]:
        """Stop a background process and all that it started: {output, running, exit_code}."""
        process = self._process(id)
        await process.stop()
        return _report(process, context)

    async def _list(self) -> list[dict[str, Any]]:
        """List the background processes: [{id, command, running, exit_code, urls if any}]."""
        return [
            {
                "id": number,
                "command": _label(process),
                "running": process.running,
                "exit_code": process.exit_code,
                **({"urls": process.urls} if process.urls else {}),
            }
            for number, process in self._processes.items()
        ]

    async def _show(self, _: str) -> TableShown | str:
        rows = tuple(
            (str(number), _state(process), _age(process), _label(process))
            for number, process in self._processes.items()
        )
        if not rows:
            return "There are no background processes."
        columns = ("ID", "State", "Started", "Command")
        return TableShown("Background processes", columns, rows, "/ps stop ID stops one.")

    async def _stop_for_user(self, argument: str) -> str:
        by_id = {str(number): process for number, process in self._processes.items()}
        process = by_id.get(argument)
        if not process:
            raise CommandError(f"There is no process {one_line(argument, 40)}. /ps lists them.")
        was_running = process.running
        await process.stop()
        return f"Process {argument} {'is stopped' if was_running else 'had already ended'}."

    def _process(self, number: int) -> BackgroundProcess:
        if number not in self._processes:
            raise ToolError(f"There is no process {number}. The ids are {list(self._processes)}.")
        return self._processes[number]

    def _running(self) -> list[int]:
        return [number for number, process in self._processes.items() if process.running]

    async def _forget_oldest(self) -> None:
        while len(self._processes) >= _MOST_KEPT:
            ended = [number for number, process in self._processes.items() if not process.running]
            await self._processes.pop(ended[0]).stop()


def _report(process: BackgroundProcess, context: ToolContext) -> dict[str, Any]:
    # The model reads this as JSON, whose escapes need room too.
    limit = context.result_limit
    if limit:
        limit //= 2
    output = process.unread.take(limit)
    report = {"output": output, "running": process.running, "exit_code": process.exit_code}
    unread = len(process.unread.peek())
    if unread:
        report["unread"] = unread
    return report


def _label(process: BackgroundProcess) -> str:
    return one_line(process.label, _LONGEST_LABEL)


def _state(process: BackgroundProcess) -> str:
    return f"running at {', '.join(process.urls)}" if process.urls else process.state


def _age(process: BackgroundProcess) -> str:
    seconds = int(time.monotonic() - process.started)
    return f"{seconds} s ago" if seconds < 120 else f"{seconds // 60} min ago"


async def _wait_for_match(process: BackgroundProcess, pattern: str, timeout: float) -> bool:
    """Whether the unread output came to match before the process ended or time ran out."""
    deadline = time.monotonic() + timeout
    compiled = await asyncio.to_thread(_compile, pattern)
    while True:
        change = process.next_change()
        running = process.running
        if await asyncio.to_thread(_matches, compiled, process.unread.peek()):
            return True
        left = deadline - time.monotonic()
        if not running or left <= 0:
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(change.wait(), left)


def _compile(pattern: str) -> "Pattern[str]":
    import regex  # Unlike `re`, it can give up on a search. It is slow to import.

    try:
        return regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise ToolError(f"wait_for is not a regular expression: {error}. Try re.escape.") from None


def _matches(pattern: "Pattern[str]", text: str) -> bool:
    try:
        return bool(pattern.search(text, concurrent=True, timeout=_SEARCH_TIMEOUT))
    except TimeoutError:
        raise ToolError("wait_for takes too long to match. Use a simpler pattern.") from None
