"""Text for the conversation: encodable, and of bounded size."""

from collections import deque
from typing import TypeVar, cast

T = TypeVar("T")


def well_formed(value: T) -> T:
    """Replace lone surrogates in a string or JSON value. One would fail every later request."""
    if isinstance(value, str) and not value.isascii():
        # The round trip also joins a pair that arrived in two separate deltas.
        return cast(T, value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(value, dict):
        return cast(T, {well_formed(key): well_formed(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [well_formed(item) for item in value])
    return value


def clip(text: str, limit: int) -> str:
    """Keep both ends of a text that is over `limit` characters, and say which lines are missing."""
    if len(text) <= limit:
        return text
    excerpt = Excerpt(limit, start_share=2 / 3)
    excerpt.add(text)
    return excerpt.text(limit)


class Excerpt:
    """The start and the end of a text that arrives in pieces, for up to `limit` characters."""

    def __init__(self, limit: int, *, start_share: float = 0.5) -> None:
        self.length = 0
        """How many characters have been added in all."""
        self._limit = limit
        self._start_share = start_share
        self._line_ends = 0
        self._first_pieces: list[str] = []
        self._last_pieces: deque[str] = deque()
        self._last_length = 0

    def add(self, text: str) -> None:
        if not text:
            return
        if self.length < self._limit * self._start_share:
            self._first_pieces.append(text[: self._limit])
        self.length += len(text)
        self._line_ends += text.count("\n")
        self._last_pieces.append(text)
        self._last_length += len(text)
        while self._last_length - len(self._last_pieces[0]) > self._limit:
            self._last_length -= len(self._last_pieces.popleft())

    def ending(self, length: int) -> str:
        """The last `length` characters."""
        pieces = []
        for piece in reversed(self._last_pieces):
            if length <= 0:
                break
            pieces.append(piece[-length:])
            length -= len(piece)
        return "".join(reversed(pieces))

    def text(self, room: int, note: str = "") -> str:
        """The whole if it fits in `room` characters, or else both ends around a line on the gap.

        That line gives the missing lines by number, and then `note`. The cuts are at line ends,
        unless a long line would then waste more than half of the room.
        """
        if self.length <= room:
            return self.ending(self.length)
        lines = self._line_ends + (self.ending(1) != "\n")
        longest_gap = _gap(self.length, max(lines - 1, 1), lines, lines, note)
        kept = max(room - len(longest_gap) - 1, 0)
        start_room = int(kept * self._start_share)
        start = _to_line_end("".join(self._first_pieces)[:start_room])
        end = _from_line_start(self.ending(kept - start_room + 1))
        first = start.count("\n") + 1
        last = self._line_ends - end.count("\n") + (self.ending(len(end) + 1)[0] != "\n")
        gap = _gap(self.length - len(start) - len(end), first, last, lines, note)
        return start + ("" if start.endswith("\n") else "\n") + gap + end


def _to_line_end(start: str) -> str:
    cut = start.rfind("\n") + 1
    return start[:cut] if cut * 2 >= len(start) else start


def _from_line_start(end: str) -> str:
    """The first character of `end` is always dropped. It tells whether a line starts after it."""
    cut = end.find("\n") + 1
    return end[cut:] if 0 < cut * 2 <= len(end) else end[1:]


def _gap(count: int, first: int, last: int, lines: int, note: str) -> str:
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    place = f": {where} of {lines}" if lines > 1 else ""
    after = f". {note}" if note else ""
    return f"[... {count:,} characters left out{place}{after} ...]\n"
