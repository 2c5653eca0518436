"""A session's checkpoints: one for each turn, and a word to the model after a rewind."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from generalist.core._effects import ChangedFile
from generalist.core._errors import StorageError
from generalist.core._events import CallBegun, Event, EventListener, Notice
from generalist.core._log.checkpoints import ChangeCounts, Checkpoints
from generalist.core._log.entries import Checkpoint, Rewind, TakeBack
from generalist.core._loop.agent import Agent
from generalist.core._messages import ToolCall, UserMessage
from generalist.core._tools.tool import ToolSpec


class TurnRecording:
    """The checkpoint of one turn.

    The store records only while a call that may change files is running. What the user saves
    between calls, or while a question waits, is therefore not taken for the agent's work.
    """

    def __init__(self, agent: Agent, store: Checkpoints, emit: EventListener) -> None:
        self._agent = agent
        self._store = store
        self._turn: int | None = None
        """Nothing is logged until `belong_to` names it."""
        self._emit = emit
        self._id = uuid.uuid4().hex[:12]
        self._has_begun = False
        self._is_logged = False
        self._has_gap = False
        self._is_recording = False
        self._calls = 0
        self._calls_at_work = 0
        """How many of those calls are not scripts. A script is idle while its own call waits."""
        self._is_asking = False
        self._worked_while_asking = False
        self._made: list[ToolCall] = []
        self._one_at_a_time = asyncio.Lock()
        self._preparing: asyncio.Task[None] | None = None

    def prepare(self) -> None:
        """Begin while the model is still writing its call."""
        if not (self._preparing or self._has_begun):
            self._preparing = asyncio.create_task(self._store.prepare())
            # If the turn changes nothing, nobody awaits it and its failure is no news.
            self._preparing.add_done_callback(lambda done: done.cancelled() or done.exception())

    @asynccontextmanager
    async def around_call(self, spec: ToolSpec, call: ToolCall) -> AsyncIterator[None]:
        at_work = 0 if spec.bridges else 1
        self._calls += 1
        self._calls_at_work += at_work
        if self._is_asking:
            self._worked_while_asking = True
        self._made.append(call)
        try:
            await self._start()
            path = spec.writes(call.arguments) if spec.writes and self._is_recording else None
            if path:
                await self._attempt(self._store.keep(path))
            elif self._is_recording:
                await self._attempt(self._store.keep_named(call))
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

    async def changed_files(self, call: ToolCall) -> tuple[tuple[ChangedFile, ...], int]:
        """Only the outermost call has files. They include those that its subagents changed."""
        if self._is_recording and self._made and self._made[0] is call:
            redactor = self._agent.gate.redactor()
            with suppress(StorageError):  # The user is told when the recording fails to end.
                return await self._store.changed_files(
                    tuple(self._made), redactor, user_was_asked=self._worked_while_asking
                )
        return (), 0

    async def count(self) -> ChangeCounts:
        if self._has_begun:
            with suppress(StorageError):
                return await self._store.count(self._id)
        return ChangeCounts()

    async def finish(self) -> None:
        await self._stop()
        conversation = self._agent.conversation
        if self._turn is None or self._turn >= len(conversation.messages):
            return
        if self._has_begun:
            self._log_beginning()
            conversation.add(Checkpoint(self._turn, self._id, self._id))
        if self._has_gap:
            conversation.add(Checkpoint(self._turn, ""))

    def belong_to(self, turn: int) -> None:
        self._turn = turn

    def _log_beginning(self) -> None:
        if self._turn is not None and not self._is_logged:
            self._is_logged = True
            self._agent.conversation.add(Checkpoint(self._turn, self._id))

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
            self._has_begun |= self._is_recording
            if self._is_recording and not self._is_logged:
                self._log_beginning()
                with suppress(StorageError):  # The event buffer tells of it.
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


_STALE = (
    "Read files again before you rely on them. "
    "Variables and processes from earlier calls may be gone, or stale."
)
_UNDONE = UserMessage(
    f"The user went back to this point, and undid what followed. {_STALE}", "host"
)
# With a label, a note outlives an undo of the prompt after it.
_FILES_KEPT = UserMessage(
    "The user went back to this point in the conversation, but files keep the changes that were "
    f"made after it. {_STALE}",
    "host",
    label="The conversation went back, and the files did not",
)
_FILES_UNDONE = UserMessage(
    "The user put the files back as they were before some of the turns above, so changes "
    f"described there are undone. {_STALE}",
    "host",
    label="The files went back, and the conversation did not",
)
_NOTES = {(True, True): _UNDONE, (True, False): _FILES_KEPT, (False, True): _FILES_UNDONE}


def _note_on(rewind: Rewind | TakeBack) -> UserMessage:
    if isinstance(rewind, Rewind):
        return _NOTES[rewind.conversation, rewind.files]
    return UserMessage(
        f"The user reviewed your changes, and took back a change to {rewind.path}. Other files "
        "are as you left them. Read it again before you rely on it, and do not make that change "
        "again unless you are asked to.",
        "host",
        label=f"You took back the change to {rewind.path}",
    )


class CheckpointRecorder:
    """Gives each turn a `TurnRecording`, so that `/undo` can take back its changes to files.

    With no `store`, nothing is recorded, and only the conversation can go back.
    """

    def __init__(self, agent: Agent, store: Checkpoints | None, emit: EventListener) -> None:
        self.store = store
        self._agent = agent
        self._emit = emit
        self._recording: TurnRecording | None = None
        self._finished: TurnRecording | None = None
        self._for_next_turn: TurnRecording | None = None

    def tell_model(self) -> None:
        """Add a note on each recent rewind, if the model has files or variables to mislead it."""
        conversation = self._agent.conversation
        rewinds = conversation.timeline.rewinds
        if rewinds and conversation.has_made_calls:
            for note in dict.fromkeys(map(_note_on, rewinds)):
                conversation.add(note)

    def observe(self, event: Event) -> None:
        if isinstance(event, CallBegun) and self._recording:
            self._recording.prepare()

    def around_call(self, spec: ToolSpec, call: ToolCall) -> AbstractAsyncContextManager[None]:
        return self._recording.around_call(spec, call) if self._recording else nullcontext()

    async def changed_files(self, call: ToolCall) -> tuple[tuple[ChangedFile, ...], int]:
        return await self._recording.changed_files(call) if self._recording else ((), 0)

    async def count_last_turn(self) -> ChangeCounts:
        return await self._finished.count() if self._finished else ChangeCounts()

    def around_question(self) -> AbstractAsyncContextManager[None]:
        return self._recording.around_question() if self._recording else nullcontext()

    @asynccontextmanager
    async def around_making_prompt(self) -> AsyncIterator[None]:
        """Cover the shell snippets of a command file, as part of the turn that it then begins."""
        if self._recording or not self.store:
            yield
            return
        recording = TurnRecording(self._agent, self.store, self._emit)
        self._recording = recording
        try:
            yield
        finally:
            self._recording = None
        self._for_next_turn = recording

    @asynccontextmanager
    async def around(self, prompt: UserMessage | None) -> AsyncIterator[None]:
        """Cover the turn that this prompt begins, or with `None` the one that is carried on."""
        conversation = self._agent.conversation
        turns = [len(conversation.messages)] if prompt else conversation.timeline.turns
        self._finished = None
        if not (self.store and turns):
            yield
            return
        recording = self._for_next_turn or TurnRecording(self._agent, self.store, self._emit)
        recording.belong_to(turns[-1])
        self._for_next_turn = None
        self._recording = recording
        try:
            yield
        finally:
            self._recording = None
            self._finished = recording
            await recording.finish()

    @asynccontextmanager
    async def around_command(self, spec: ToolSpec, call: ToolCall) -> AsyncIterator[None]:
        """Cover a `!command`. Its turn is the one message that is added when it has run."""
        if not self.store:
            yield
            return
        conversation = self._agent.conversation
        count = len(conversation.messages)
        recording = TurnRecording(self._agent, self.store, self._emit)
        try:
            async with recording.around_call(spec, call):
                yield
        finally:
            if len(conversation.messages) > count:
                recording.belong_to(len(conversation.messages) - 1)
                await recording.finish()

    async def aclose(self) -> None:
        if self.store:
            await self.store.aclose()
