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
    TurnEnded,
)

State = Literal["live", "committed", "uncommitted"]

_MOST_REQUESTS = 100
_MOST_CHARACTERS = 64 * 1024
# The room between these and the cap lets the text grow for a while before it is cut again.
_HEAD = 32 * 1024
_TAIL = 24 * 1024
_GAP = 200


class RequestReasoning:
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
    """Keeps the reasoning of the latest requests, for F4.

    Feed it every event. It calls `on_change`, if that is set, after those that concern it.
    """

    def __init__(self) -> None:
        self.requests: deque[RequestReasoning] = deque(maxlen=_MOST_REQUESTS)
        self.on_change: Callable[[], None] | None = None

    def feed(self, event: Event, *, in_call: bool = False) -> None:
        """A request that starts `in_call` is a subagent's, and is left out."""
        match event:
            case ReasoningDelta(text):
                (self._live or self._begin()).add(text)
            case RequestStarted(_, model) if not in_call:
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
    def _live(self) -> RequestReasoning | None:
        return self.requests[-1] if self.requests and self.requests[-1].state == "live" else None

    def _begin(self, model: str = "") -> RequestReasoning:
        number = self.requests[-1].number + 1 if self.requests else 1
        self.requests.append(RequestReasoning(number, model))
        return self.requests[-1]

    def _abandon(self) -> None:
        if request := self._live:
            request.state = "uncommitted"

    def _fill(self, replies: list[AssistantMessage]) -> None:
        self.requests.clear()
        for index in range(len(replies))[-_MOST_REQUESTS:]:
            self.requests.append(RequestReasoning(index + 1))
            self.requests[-1].commit(replies[index].reasoning)
