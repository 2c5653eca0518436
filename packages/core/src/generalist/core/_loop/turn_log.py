"""Noticing that a model makes the same call again and again, and learns nothing from it."""

from collections import Counter

from generalist.core._gate.permissions import digest
from generalist.core._messages import ToolCall, ToolResult

_WARN_AT = 3
_STOP_AT = 5
# A call that takes this long is usually waiting for something, such as a quiet build.
_WAITING_SECONDS = 30


class Repeats:
    """Counts the calls of one turn. Two are the same if their arguments and results both are."""

    def __init__(self) -> None:
        self._in_turn: Counter[int] = Counter()
        self._since_news: Counter[int] = Counter()

    @property
    def has_warned(self) -> bool:
        return max(self._in_turn.values(), default=0) >= _WARN_AT

    @property
    def is_stuck(self) -> bool:
        """Whether one call has come up so often, with nothing new between, that it must end."""
        return max(self._since_news.values(), default=0) >= _STOP_AT

    def count(self, call: ToolCall, result: ToolResult, seconds: float) -> str:
        """Take in a finished call, and return any warning for the model."""
        key = hash((call.name, digest(call.arguments), result.text, result.images))
        if key not in self._in_turn or seconds >= _WAITING_SECONDS:
            self._since_news.clear()
        self._in_turn[key] += 1
        self._since_news[key] += 1
        if self._in_turn[key] < _WARN_AT:
            return ""
        return (
            f"[You have made this same call {self._in_turn[key]} times, with the same result. "
            "Do something different, or answer the user. More repeats will end the turn.]"
        )
