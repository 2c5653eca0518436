"""The front end of `generalist run`: one turn, from the task to the exit status."""

import asyncio
import sys
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._console.task import TaskText
from generalist.cli._frontends import terminal
from generalist.cli._frontends.answer_file import AnswerFile
from generalist.cli._frontends.progress import OutputThread, ProgressPrinter, load_for_calls
from generalist.cli._frontends.trajectory import TrajectoryWriter, event_line
from generalist.cli._wiring.session import open_from_options
from generalist.cli._wiring.toolset import Additions
from generalist.core import Connection, Decision, Event, Interactive, PermissionRequest, TurnEnded
from generalist.core._internal import EventListener, PermissionHandler

if TYPE_CHECKING:
    from generalist.cli._frontends.answer_schema import AnswerSchema

_SECONDS_TO_WRITE_AFTER_INTERRUPT = 0.5


class _NoTerminal:
    """The gate's handler where there is no terminal to ask on."""

    can_ask = False
    was_asked = False

    async def __call__(self, request: PermissionRequest) -> Decision:
        self.was_asked = True
        return Decision.DENY_ONCE


class TaskRunner:
    """Runs one task in a session of its own, and prints its progress or its events as JSON.

    The gate's questions go to the terminal, even while stdin is a pipe. With no terminal, the
    answer is no. `trajectory` is a file to record the events in, and `timeout` is in seconds.
    With a `schema`, no text of the model's is shown but an answer that fits it.
    """

    def __init__(
        self,
        options: Options,
        *,
        as_json: bool,
        trajectory: str | None,
        timeout: float | None,
        schema: "AnswerSchema | None",
        answer_file: AnswerFile | None,
    ) -> None:
        self._options = options
        self._as_json = as_json
        self._trajectory_path = trajectory
        self._timeout = timeout
        self._schema = schema
        self._answer_file = answer_file
        self._no_terminal = _NoTerminal()

    def run(self, task: TaskText) -> int:
        """Returns the exit status."""
        end = asyncio.run(self._take_turn(task))
        if self._answer_file and end.outcome == "done":
            self._answer_file.write(self._schema.ending(end).answer if self._schema else end.answer)
        if end.outcome == "denied" and self._no_terminal.was_asked:
            complain(
                "A call was denied, and there is no terminal to ask on. Run this in a terminal, "
                "or allow it: with --allow or [policy] allow, with --policy scoped if it can work "
                "in a sandbox, or with --policy yolo."
            )
        elif end.reason:
            complain(end.reason)
        return exit_status.BY_OUTCOME[end.outcome]

    async def _take_turn(self, task: TaskText) -> TurnEnded:
        async with AsyncExitStack() as stack:
            output = stack.enter_context(closing(OutputThread(on_failure=cancel_on_signals())))
            progress = ProgressPrinter(output)
            additions = Additions(
                handler=self._handler(output, progress),
                strict_limits=True,
                load_for_calls=None if self._as_json else load_for_calls,
            )
            wired = await open_from_options(self._options, complain, additions, recover=False)
            deadline = asyncio.timeout(self._timeout)
            printer = partial(_write_json, output) if self._as_json else progress
            listeners: list[EventListener] = [printer]
            connections: list[Connection] = []

            def on_event(event: Event) -> None:
                if isinstance(event, TurnEnded) and deadline.expired():
                    event = self._timed_out()  # The session knows only that it was interrupted.
                for shown in self._schema.screened(event) if self._schema else (event,):
                    for listener in listeners:
                        listener(shown)
                if isinstance(event, TurnEnded) and not (self._as_json or connections):
                    # Only an attached client is sent the summary. Attaching sooner would cost time.
                    connections.append(session.attach(progress.show_summary))

            session = wired.session
            session.subscribe(on_event)
            stack.push_async_callback(_finish_writing, output)
            await stack.enter_async_context(session)
            if self._trajectory_path:
                writer = TrajectoryWriter(self._trajectory_path, wired.system_prompt, session.mask)
                listeners.append(stack.enter_context(closing(writer)))
            answer_format = self._schema.format if self._schema else None
            try:
                async with deadline:
                    return await session.run(
                        task.typed, piped=task.piped, commands=True, answer_format=answer_format
                    )
            except TimeoutError:
                if not deadline.expired():
                    raise
        return self._timed_out()

    def _handler(self, output: OutputThread, progress: ProgressPrinter) -> PermissionHandler:
        device = terminal.find_terminal()
        if device is None:
            return self._no_terminal

        async def ask(question: str) -> str:
            with progress.paused():
                await output.drain()
                return await terminal.ask(device, question)

        return Interactive(ask)

    def _timed_out(self) -> TurnEnded:
        return TurnEnded("out_of_budget", reason=f"Stopped after {self._timeout:g} s (--timeout).")


def _write_json(output: OutputThread, event: Event) -> None:
    output.write(sys.stdout, event_line(event))


async def _finish_writing(output: OutputThread) -> None:
    """Wait for the reader, though not for long after an interrupt. Raises if stdout has gone."""
    timeout = None
    if isinstance(sys.exception(), asyncio.CancelledError):
        timeout = _SECONDS_TO_WRITE_AFTER_INTERRUPT
        if not output.failure:
            output.write(sys.stderr, "generalist: Interrupted.\n")
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(output.drain(), timeout)
    finally:
        if output.failure:
            raise output.failure
