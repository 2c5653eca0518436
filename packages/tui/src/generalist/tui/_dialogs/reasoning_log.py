"""The reasoning that the provider supplied for each recent request."""

from collections import deque
from collections.abc import Callable
from typing import Literal

from generalist.core import (
    AssistantMessage,
    ConversationOpened,
    Event,
    ReasoningDelta,
    ReplyCommitted,
    ReplyDiscarded,
    RequestStarted,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)

State = Literal["live", "committed", "uncommitted"]

_MOST_REQUESTS = 100
_MOST_CHARACTERS = 64 * 1024
# The room between these and the cap lets the text grow for a while before it is cut again.
_HEAD = 32 * 1024
_TAIL = 24 * 1024
_GAP = 200


class Thought:
    """One request's reasoning. Past the cap, its middle is left out."""

    def __init__(self, number: int, model: str = "") -> None:
        self.number = number
        self.model = model
        self.state: State = "live"
        self._parts: list[str] = []
        self._size = 0
        self._left_out = 0

    @property
    def text(self) -> str:
        kept = "".join(self._parts)
        self._parts = [kept]
        if not self._left_out:
            return kept
        gap = f"… {self._left_out:,} characters left out. /copy reasoning copies the latest whole."
        return f"{kept[:_HEAD]}\n\n{gap}\n\n{kept[_HEAD:]}"

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._size += len(text)
        if self._size > _MOST_CHARACTERS - (_GAP if self._left_out else 0):
            kept = "".join(self._parts)
            self._left_out += self._size - _HEAD - _TAIL
            self._parts = [kept[:_HEAD], kept[-_TAIL:]]
            self._size = _HEAD + _TAIL

    def commit(self, text: str) -> None:
        self._parts = []
        self._size = 0
        self._left_out = 0
        self.state = "committed"
        self.add(text)


class ReasoningLog:
    """Feed it every event. It calls `on_change`, if set, after those that concern it."""

    def __init__(self) -> None:
        self.thoughts: deque[Thought] = deque(maxlen=_MOST_REQUESTS)
        self.on_change: Callable[[], None] | None = None
        self._calls: set[str] = set()

    def feed(self, event: Event) -> None:
        match event:
            case ReasoningDelta(text):
                (self._live or self._begin()).add(text)
            case ToolStarted(call, None):
                self._calls.add(call.id)
            case ToolFinished(call, _, None):
                self._calls.discard(call.id)
            case RequestStarted(_, model) if not self._calls:  # or else it is a subagent's
                self._abandon()
                self._begin(model)
            case ReplyCommitted(message):
                (self._live or self._begin()).commit(message.reasoning)
            case ReplyDiscarded() | TurnEnded():
                self._abandon()
            case ConversationOpened(_, messages):
                self._fill([m for m in messages if isinstance(m, AssistantMessage)])
            case _:
                return
        if self.on_change:
            self.on_change()

    @property
    def _live(self) -> Thought | None:
        return self.thoughts[-1] if self.thoughts and self.thoughts[-1].state == "live" else None

    def _begin(self, model: str = "") -> Thought:
        self.thoughts.append(Thought(self.thoughts[-1].number + 1 if self.thoughts else 1, model))
        return self.thoughts[-1]

    def _abandon(self) -> None:
        if thought := self._live:
            thought.state = "uncommitted"

    def _fill(self, replies: list[AssistantMessage]) -> None:
        self.thoughts.clear()
        for index in range(len(replies))[-_MOST_REQUESTS:]:
            self.thoughts.append(Thought(index + 1))
            self.thoughts[-1].commit(replies[index].reasoning)
