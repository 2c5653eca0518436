"""A session's checkpoints: one for each turn, and a word to the model after a rewind."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from generalist.core._events import CallBegun, Event, EventListener
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._loop.agent import Agent
from generalist.core._messages import ToolCall, UserMessage
from generalist.core._session.recording import TurnRecording
from generalist.core._tools.tool import ToolSpec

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


class Snapshots:
    def __init__(self, agent: Agent, store: Checkpoints | None, emit: EventListener) -> None:
        self.store = store
        self._agent = agent
        self._emit = emit
        self._recording: TurnRecording | None = None

    def tell_model(self) -> None:
        """Of the rewinds since the last message, if there are files or variables to mislead it."""
        conversation = self._agent.conversation
        rewinds = conversation.timeline.rewinds
        if rewinds and conversation.has_made_calls:
            for note in dict.fromkeys(_NOTES[r.conversation, r.files] for r in rewinds):
                conversation.add(note)

    def observe(self, event: Event) -> None:
        if isinstance(event, CallBegun) and self._recording:
            self._recording.prepare()

    def around_call(self, spec: ToolSpec, call: ToolCall) -> AbstractAsyncContextManager[None]:
        return self._recording.around_call(spec, call) if self._recording else nullcontext()

    def around_question(self) -> AbstractAsyncContextManager[None]:
        return self._recording.around_question() if self._recording else nullcontext()

    @asynccontextmanager
    async def around(self, prompt: UserMessage | None) -> AsyncIterator[None]:
        """Cover the turn that this prompt begins, or with `None` the one that is carried on."""
        conversation = self._agent.conversation
        turns = [len(conversation.messages)] if prompt else conversation.timeline.turns
        if not (self.store and turns):
            yield
            return
        recording = TurnRecording(self._agent, self.store, turns[-1], self._emit)
        self._recording = recording
        try:
            yield
        finally:
            self._recording = None
            await recording.finish()

    async def aclose(self) -> None:
        if self.store:
            await self.store.aclose()
