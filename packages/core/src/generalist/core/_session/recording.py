"""Telling the store of checkpoints when the agent's calls run, and when they wait for the user."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from generalist.core._errors import StorageError
from generalist.core._events import EventListener, Notice
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._log.entries import Checkpoint
from generalist.core._loop.agent import Agent
from generalist.core._messages import ToolCall
from generalist.core._tools.tool import ToolSpec


class TurnRecording:
    """The checkpoint of one turn. The store records while a call that may change files runs."""

    def __init__(self, agent: Agent, store: Checkpoints, turn: int, emit: EventListener) -> None:
        self._agent = agent
        self._store = store
        self._turn = turn
        self._emit = emit
        self._id = uuid.uuid4().hex[:12]
        self._is_logged = False
        self._has_gap = False
        self._is_recording = False
        self._calls = 0
        self._calls_at_work = 0
        """Those that do the work themselves. A script is idle while a call of its own waits."""
        self._is_asking = False
        self._worked_while_asking = False
        self._made: list[ToolCall] = []
        self._one_at_a_time = asyncio.Lock()
        self._preparing: asyncio.Task[None] | None = None

    def prepare(self) -> None:
        """Begin while the model is still writing its call."""
        if not (self._preparing or self._is_logged):
            self._preparing = asyncio.create_task(self._store.prepare())
            # If the turn changes nothing, nobody awaits it and its failure is no news.
            self._preparing.add_done_callback(lambda done: done.cancelled() or done.exception())

    @asynccontextmanager
    async def around_call(self, spec: ToolSpec, call: ToolCall) -> AsyncIterator[None]:
        at_work = 0 if spec.bridges else 1
        self._calls += 1
        self._calls_at_work += at_work
        self._worked_while_asking |= self._is_asking
        self._made.append(call)
        try:
            await self._start()
            path = spec.writes(call.arguments) if spec.writes and self._is_recording else None
            if path:
                await self._attempt(self._store.keep(path))
            yield
            if path:
                await self._attempt(self._store.note_written(path))
        finally:
            self._calls -= 1
            self._calls_at_work -= at_work
            if not self._calls:
                await asyncio.shield(self._stop())
                self._made = []

    @asynccontextmanager
    async def around_question(self) -> AsyncIterator[None]:
        """What the user saves before answering is theirs, unless a call works on meanwhile."""
        if not self._calls:
            yield
            return
        await self._stop()
        self._is_asking = True
        try:
            if self._calls_at_work:
                self._worked_while_asking = True
                await self._start()
            yield
        finally:
            self._is_asking = False
            await asyncio.shield(self._resume())

    async def finish(self) -> None:
        await self._stop()
        conversation = self._agent.conversation
        if self._is_logged:
            conversation.add(Checkpoint(self._turn, self._id, self._id))
        if self._has_gap:
            conversation.add(Checkpoint(self._turn, ""))

    async def _resume(self) -> None:
        await self._stop()
        await self._start()

    async def _start(self) -> None:
        async with self._one_at_a_time:
            if self._is_recording or not self._calls:
                return
            # If this is interrupted, the store may begin all the same, and so must be told to end.
            self._is_recording = True
            self._is_recording = await self._attempt(self._store.begin(self._id))
            if self._is_recording and not self._is_logged:
                self._is_logged = True
                self._agent.conversation.add(Checkpoint(self._turn, self._id))
                with suppress(StorageError):  # The outbox tells of it.
                    await self._agent.conversation.saved()

    async def _stop(self) -> None:
        async with self._one_at_a_time:
            if self._is_recording:
                self._is_recording = False
                was_asked = self._worked_while_asking
                self._worked_while_asking = False
                await self._attempt(self._store.end(tuple(self._made), user_was_asked=was_asked))

    async def _attempt(self, work: Awaitable[None]) -> bool:
        """The turn goes on without undo if it must, and the user is told once."""
        try:
            await work
        except StorageError as error:
            if not self._has_gap:
                self._emit(Notice(f"Changes to files cannot be undone. {error}", "warning"))
            self._has_gap = True
            return False
        return True
