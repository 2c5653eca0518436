"""A conversation that is fed from a pipe or a file, with nobody there to ask."""

import asyncio

from generalist import core
from generalist.core import CommandError, Event, Notice
from generalist.core._internal import TurnOutcome
from generalist.render._internal import EventFeed
from generalist.repl._plain.printer import Printer
from generalist.repl._plain.stdin import piped_lines
from generalist.repl._terminal import on_sigint

_BEST_FIRST: tuple[TurnOutcome, ...] = (
    "done",
    "out_of_budget",
    "refused",
    "denied",
    "failed",
    "interrupted",
)
_NOBODY = (
    "Input is not a terminal, so nobody could be asked. "
    "To let calls run without asking, use --policy scoped or --policy yolo."
)


class PipedConversation:
    """Submits each line of stdin once the one before has settled, and prints what happens."""

    def __init__(self, feed: EventFeed) -> None:
        self._feed = feed
        self._connection = feed.connection
        self._printer = Printer(self._connection.state, on_broken=lambda: self._stop("failed"))
        self._outcomes: set[TurnOutcome] = {"done"}
        self._stopped = asyncio.Event()
        self._could_not_ask = False

    async def run(self, prompt: str) -> TurnOutcome:
        """Returns the worst outcome, once the input has ended and all of its work is done."""
        self._feed.begin(self._on_event, attended=False)
        reading = asyncio.create_task(self._submit_all(prompt))
        reading.add_done_callback(lambda _: self._stopped.set())
        try:
            with on_sigint(lambda: self._stop("interrupted")):
                await self._stopped.wait()
            if reading.done():
                reading.result()
        finally:
            self._stopped.set()
            reading.cancel()
            self._printer.close()
        return max(self._outcomes, key=_BEST_FIRST.index)

    async def _submit_all(self, prompt: str) -> None:
        await self._connection.ask(core.WaitUntilSettled())
        await self._submit(prompt)
        try:
            async for line in piped_lines():
                await self._submit(line)
        except CommandError as error:
            self._on_event(Notice(str(error), "error"))

    async def _submit(self, line: str) -> None:
        if not self._stopped.is_set():
            self._connection.send(core.Submit(line))
            await self._connection.ask(core.WaitUntilSettled())

    def _stop(self, outcome: TurnOutcome) -> None:
        self._outcomes.add(outcome)
        self._stopped.set()

    def _on_event(self, event: Event) -> None:
        if self._stopped.is_set():
            return
        self._printer.feed(event)
        match event:
            case core.PermissionDecided(allowed=False, source="handler"):
                self._could_not_ask = True
            case core.TurnEnded(outcome):
                self._outcomes.add(outcome)
                if self._could_not_ask:
                    self._printer.feed(Notice(_NOBODY))
                self._could_not_ask = False
            case Notice(level="error"):
                self._outcomes.add("failed")
            case core.ExitRequested():
                self._stop("done")
