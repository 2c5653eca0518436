"""The process tools, and `/ps`."""

import asyncio
import itertools
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from generalist.core import (
    CommandError,
    Extension,
    SlashCommand,
    TableShown,
    Tool,
    ToolContext,
    ToolError,
    tool,
)
from generalist.core._internal import one_line
from generalist.host.environment import child_environment
from generalist.host.sandbox.optional import confinement, explain_failure, find_program
from generalist.tools._builtin.background.process import BackgroundProcess
from generalist.tools._builtin.shell import Variables, shell_launcher
from generalist.tools._surroundings import Surroundings

_MOST_RUNNING = 16
_MOST_KEPT = 32
_LONGEST_COMMAND = 100_000
_LONGEST_LABEL = 200
_LONGEST_REMINDER = 80
if TYPE_CHECKING:
    from regex import Pattern
_SEARCH_TIMEOUT = 2


class Processes(Extension):
    """Background commands. They outlive scripts and conversations, and end when we do."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._jobs: dict[int, BackgroundProcess] = {}
        self._numbers = itertools.count(1)
        if surroundings.sandbox:
            surroundings.sandbox.on_change(self._stop_all)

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
            f"{number}: {one_line(self._jobs[number].label, _LONGEST_REMINDER)}"
            for number in self._running()
        ]
        heading = "Background processes that are still running, by id:"
        return "\n".join([heading, *lines]) if lines else ""

    async def aclose(self) -> None:
        jobs = self._jobs
        self._jobs = {}
        await asyncio.gather(*(job.stop() for job in jobs.values()))

    async def _stop_all(self) -> None:
        await asyncio.gather(*(job.stop() for job in self._jobs.values()))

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
    ) -> int:
        """Start a shell command in the background, such as a server or watcher. Returns its id.

        It runs until it ends or process_stop(id). `cwd` and `env` are as for bash. `tty` gives it
        a terminal, for an interactive program such as a REPL, a debugger or one that prompts.
        It needs no `&`. process_read(id, wait_for="Listening") waits until it is ready.
        """
        if "\0" in command or len(os.fsencode(command)) > _LONGEST_COMMAND:
            raise ToolError("A command holds up to 100,000 bytes and no NUL. Put it in a file.")
        project = self._surroundings.cwd
        sandbox = self._surroundings.sandbox
        environment = child_environment(self._surroundings.environment)
        bash = find_program(sandbox, "bash", environment) or "/bin/bash"
        shell = shell_launcher(bash, project, cwd, env)
        await self._forget_oldest()
        if len(running := self._running()) >= _MOST_RUNNING:
            raise ToolError(f"{len(running)} processes are running. Stop one of {running} first.")
        number = next(self._numbers)
        self._jobs[number] = BackgroundProcess(
            shell, command, project, environment, context.redactor(), sandbox, tty=tty
        )
        return number

    async def _read(
        self,
        context: ToolContext,
        id: int,
        wait_for: str = "",
        timeout: Annotated[float, Field(ge=0, le=3600)] = 30,
    ) -> dict[str, Any]:
        """Read a background process's new output: {output, running, exit_code, matched}.

        It returns at once, unless `wait_for` is a regular expression: then it waits until the new
        output matches, the process ends or `timeout` seconds pass. Output is stdout and stderr
        together. `unread` counts any characters that are left for the next call.
        """
        job = self._job(id)
        matched = await _wait_for_match(job, wait_for, timeout) if wait_for else None
        report = _report(job, context)
        if job.exit_code and (why := explain_failure(self._surroundings.sandbox, report["output"])):
            report["note"] = why
        return report | {"matched": matched}

    async def _write(self, id: int, text: str, close: bool = False) -> None:
        """Write text to a background process's standard input. No newline is added.

        `close` then sends the end of the input. On a terminal, chr(3) is Ctrl-C.
        """
        await self._job(id).write(text.encode(errors="replace"), close=close)

    async def _stop(self, context: ToolContext, id: int) -> dict[str, Any]:
        """Stop a background process and all that it started: {output, running, exit_code}."""
        job = self._job(id)
        await job.stop()
        return _report(job, context)

    async def _list(self) -> list[dict[str, Any]]:
        """List the background processes: [{id, command, running, exit_code}]."""
        return [
            {"id": n, "command": _label(job), "running": job.running, "exit_code": job.exit_code}
            for n, job in self._jobs.items()
        ]

    async def _show(self, _: str) -> TableShown | str:
        rows = tuple((str(n), job.state, _age(job), _label(job)) for n, job in self._jobs.items())
        if not rows:
            return "There are no background processes."
        columns = ("ID", "State", "Started", "Command")
        return TableShown("Background processes", columns, rows, "/ps stop ID stops one.")

    async def _stop_for_user(self, argument: str) -> str:
        job = next((job for n, job in self._jobs.items() if str(n) == argument), None)
        if not job:
            raise CommandError(f"There is no process {one_line(argument, 40)}. /ps lists them.")
        was_running = job.running
        await job.stop()
        return f"Process {argument} {'is stopped' if was_running else 'had already ended'}."

    def _job(self, number: int) -> BackgroundProcess:
        if number not in self._jobs:
            raise ToolError(f"There is no process {number}. The ids are {list(self._jobs)}.")
        return self._jobs[number]

    def _running(self) -> list[int]:
        return [number for number, job in self._jobs.items() if job.running]

    async def _forget_oldest(self) -> None:
        while len(self._jobs) >= _MOST_KEPT:
            oldest = next(number for number, job in self._jobs.items() if not job.running)
            await self._jobs.pop(oldest).stop()


def _report(job: BackgroundProcess, context: ToolContext) -> dict[str, Any]:
    # The model reads this as JSON, whose escapes need room too.
    output = job.unread.take(context.result_limit and context.result_limit // 2)
    report = {"output": output, "running": job.running, "exit_code": job.exit_code}
    unread = len(job.unread.peek())
    return report | ({"unread": unread} if unread else {})


def _label(job: BackgroundProcess) -> str:
    return one_line(job.label, _LONGEST_LABEL)


def _age(job: BackgroundProcess) -> str:
    seconds = int(time.monotonic() - job.started)
    return f"{seconds} s ago" if seconds < 120 else f"{seconds // 60} min ago"


async def _wait_for_match(job: BackgroundProcess, pattern: str, timeout: float) -> bool:
    """Whether the unread output came to match before the job ended or time ran out."""
    deadline = time.monotonic() + timeout
    compiled = await asyncio.to_thread(_compile, pattern)
    while True:
        change = job.next_change()
        running = job.running
        if await asyncio.to_thread(_matches, compiled, job.unread.peek()):
            return True
        if not running or (left := deadline - time.monotonic()) <= 0:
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
