"""A conversation that is fed from a pipe or a file, with nobody there to ask."""

import asyncio

from generalist import core
from generalist.core import CommandError, Event, Notice, Session
from generalist.core._internal import TurnOutcome
from generalist.repl._plain.printer import Printer
from generalist.repl._plain.stdin import piped_lines
from generalist.repl._signals import on_sigint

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


async def run_piped(session: Session, prompt: str) -> TurnOutcome:
    return await _Pipe(session).run(prompt)


class _Pipe:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._printer = Printer(on_broken=lambda: self._stop("failed"))
        self._outcomes: set[TurnOutcome] = {"done"}
        self._stopped = asyncio.Event()
        self._unasked = False

    async def run(self, prompt: str) -> TurnOutcome:
        self._session.subscribe(self._on_event)
        self._session.start(attended=False)
        feeding = asyncio.create_task(self._feed(prompt))
        feeding.add_done_callback(lambda _: self._stopped.set())
        try:
            with on_sigint(lambda: self._stop("interrupted")):
                await self._stopped.wait()
            if feeding.done():
                feeding.result()
        finally:
            self._stopped.set()
            feeding.cancel()
            self._printer.close()
        return max(self._outcomes, key=_BEST_FIRST.index)

    async def _feed(self, prompt: str) -> None:
        await self._session.settled()
        await self._take(prompt)
        try:
            async for line in piped_lines():
                await self._take(line)
        except CommandError as error:
            self._on_event(Notice(str(error), "error"))

    async def _take(self, line: str) -> None:
        if not self._stopped.is_set():
            self._session.submit(line)
        await self._session.settled()

    def _stop(self, outcome: TurnOutcome) -> None:
        self._outcomes.add(outcome)
        self._stopped.set()

    def _on_event(self, event: Event) -> None:
        if self._stopped.is_set():
            return
        self._printer.feed(event)
        match event:
            case core.PermissionDecided(allowed=False, source="handler"):
                self._unasked = True
            case core.TurnEnded(outcome):
                self._outcomes.add(outcome)
                if self._unasked:
                    self._printer.feed(Notice(_NOBODY))
                self._unasked = False
            case Notice(level="error"):
                self._outcomes.add("failed")
            case core.ExitRequested():
                self._stop("done")
