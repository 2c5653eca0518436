"""One run of the program: a real session on a real archive, from opening to its end."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from generalist.archive import FileArchive, Scope
from generalist.conformance._runtime import disk
from generalist.conformance._runtime.loop import SteppedLoop
from generalist.conformance._runtime.models import HeldProvider
from generalist.conformance._runtime.record import (
    Appended,
    Changed,
    Exited,
    Exiting,
    Fact,
    Observation,
    Picked,
    Record,
    Shown,
    Started,
    State,
    Strayed,
    WriteFailed,
    Written,
)
from generalist.conformance._runtime.tools import HeldTool
from generalist.conformance._runtime.watching import WatchedAgent, WatchedJournal, watched_handler
from generalist.core import (
    Event,
    NotStored,
    PermissionAsked,
    Resumed,
    RetryPolicy,
    Session,
    StorageError,
)

T = TypeVar("T")
SCOPE = Scope("simulated", "the simulation")
MOST_STEPS = 2_000
"""Far more than anything takes that ends at all."""


class Process:
    """Call its methods while its `loop` is running. `numbers` keep replies and calls distinct."""

    def __init__(self, history: Path, record: Record, numbers: Iterator[int]) -> None:
        self.history = history
        self._record = record
        self.threads = disk.Threads()
        self.loop = SteppedLoop(self.threads, lambda problem: self.note(Strayed(problem)))
        self.provider = HeldProvider(self.note, numbers)
        act = HeldTool("act", self.note)
        self.tools = (act, HeldTool("script", self.note, act))
        self.questions: list[PermissionAsked] = []
        """Every one that has been shown."""
        self.exit: asyncio.Task[None] | None = None
        self.alive = False
        self._agent = WatchedAgent(self.provider, self.tools, retry=RetryPolicy(retries=2))
        self._agent.note = self.note
        self._unseen: list[Fact] = []
        self._durable = 0
        self._job: object = None

    def open(self, cwd: Path) -> None:
        """Take up pending work, or else do as `--continue` does, or else start afresh."""
        with self.threads.serving_archives():
            archive = FileArchive(self.history, SCOPE, warn=self._on_warning)
            how, resumed = self._complete(_find(archive))
            if resumed:
                resumed = replace(resumed, journal=WatchedJournal(resumed.journal, self.note))
            self.session = Session(self._agent, archive=archive, resumed=resumed, cwd=cwd)
        conversation = self._agent.conversation
        assert conversation.journal
        if not resumed:
            conversation.journal = WatchedJournal(conversation.journal, self.note)
        self._file = self.history / "scopes" / SCOPE.id / f"{conversation.journal.id}.jsonl"
        self._durable = disk.count_entries(self._file)
        self.alive = True
        repairs = tuple(fact.entry for fact in self._unseen if isinstance(fact, Appended))
        self.note(Started(how, tuple(resumed.entries) if resumed else (), repairs))
        for fact in self._unseen:
            if not isinstance(fact, Appended):
                self.note(fact)
        self.session.subscribe(self._on_event)
        self.session.start()
        gate = self._agent.gate
        self._agent.gate = gate.with_handler(watched_handler(gate.handler, self.note))
        self.look()

    def note(self, fact: Fact) -> None:
        if self.alive:
            self._record.append(Observation(fact, self._state()))
        else:
            self._unseen.append(fact)

    def look(self) -> None:
        # No event tells when one job follows another, so this alone is read from inside.
        if (job := self.session._scheduler._task) and job is not self._job:
            self._job = job
            self.note(Picked())
        elif self.alive and (state := self._state()) != self._record[-1].state:
            self._record.append(Observation(Changed(), state))

    def step(self) -> bool:
        """Run one callback. Returns whether there was one."""
        if stepped := self.loop.step():
            self.look()
        return stepped

    def write(self, error: str | None = None) -> bool:
        """Run one job of a thread's, with one of `disk.ERRORS`. Returns whether there was one."""
        with disk.failing(error):
            job = self.threads.run_next()
        if job and (failure := job.exception()):
            expected = error and isinstance(failure, StorageError)
            self.note(WriteFailed() if expected else Strayed(f"A job failed: {failure!r}"))
        elif job:
            self._count_entries()
        return job is not None

    def begin_exit(self) -> None:
        self.exit = self.exit or self.loop.create_task(self._exit())

    def end(self, last: Fact) -> None:
        """Nothing that it does after this is seen."""
        for failure in self.loop.failures():
            self.note(Strayed(f"A task failed: {failure!r}"))
        self._count_entries()
        self.note(last)
        self.alive = False

    def dispose(self) -> None:
        """Unwind its tasks and close its files now, or the collector would at any time."""
        self.alive = False
        with suppress(Exception):
            self._complete(self.session.aclose())
        self.loop.cancel_tasks()
        self._run_dry()

    async def _exit(self) -> None:
        self.note(Exiting())
        try:
            await self.session.aclose()
        except StorageError:
            self.end(Exited(saved=False))
        else:
            self.end(Exited(saved=True))

    def _complete(self, work: Coroutine[Any, Any, T]) -> T:
        task: asyncio.Task[T] = self.loop.create_task(work)
        self._run_dry()
        return task.result()

    def _run_dry(self) -> None:
        for _ in range(MOST_STEPS):
            if not (self.loop.step() or self.threads.run_next()):
                return

    def _count_entries(self) -> None:
        if self.alive and (count := disk.count_entries(self._file)) != self._durable:
            self._durable = count
            self.note(Written())

    def _state(self) -> State:
        status = self.session.status
        view = self._agent.conversation.view()
        queue = self.session.queue
        return State(
            queue.items,
            queue.paused,
            view,
            status.goal,
            status.goal_paused,
            status.busy,
            self._durable,
        )

    def _on_event(self, event: Event) -> None:
        if isinstance(event, PermissionAsked):
            self.questions.append(event)
        if self.alive:
            self._record.append(Observation(Shown(event), self._record[-1].state))

    def _on_warning(self, text: str) -> None:
        self.note(Strayed(text))


async def _find(
    archive: FileArchive,
) -> tuple[Literal["new", "recovered", "continued"], Resumed | None]:
    if resumed := await archive.recover():
        return "recovered", resumed
    try:
        return "continued", await archive.resume("autosave")
    except NotStored:
        return "new", None
