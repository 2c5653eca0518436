"""Which rows are on screen."""

from bisect import bisect_left, bisect_right
from collections import deque
from itertools import accumulate, islice
from typing import NamedTuple

from generalist.render import Line
from generalist.tui._transcript.pages import Pages, Place

_TOP = Place(0, 0, 0)


class Anchor(NamedTuple):
    """A place that is the same at any width."""

    entry: int
    start: int
    letters: int
    """How many letters and digits of the piece come before it."""
    blanks: int
    """How many rows with neither come straight before it."""


class Viewport:
    """It follows the end of the log, or else stays at an anchor."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.height = 1
        self.anchor: Anchor | None = None
        self._resolved: tuple[Anchor, list[Line], Place] | None = None

    def rows(self) -> list[tuple[Place, Line]]:
        if self.anchor:
            if rows := list(islice(self._pages.onwards(self._top()), self.height)):
                return rows
            self.anchor = None
        return list(islice(self._pages.backwards(), self.height))[::-1]

    def scroll(self, count: int) -> None:
        """Move down, or up if `count` is negative. Reaching the end follows it again."""
        if count < 0:
            self._go(self._above(self._top(), -count))
        elif count and self.anchor:
            below = deque(islice(self._pages.onwards(self._top()), count + 1), maxlen=1)
            self._go(below[0][0] if below else None)

    def to_top(self) -> None:
        self._go(next((place for place, _ in self._pages.onwards(_TOP)), None))

    def show(self, place: Place) -> None:
        """Stay with this row a third of the way down, or lower if the log ends first."""
        self.anchor = self._anchor_at(min(self._above(place, self.height // 3), self._last_top()))

    def here(self) -> Anchor:
        return self.anchor or self._anchor_at(self._top())

    def return_to(self, anchor: Anchor) -> None:
        self._go(self._place_of(anchor))

    def _go(self, place: Place | None) -> None:
        if place and next(islice(self._pages.onwards(place), self.height, None), None):
            self.anchor = self._anchor_at(place)
        else:
            self.anchor = None

    def _top(self) -> Place:
        return self._place_of(self.anchor) if self.anchor else self._last_top()

    def _last_top(self) -> Place:
        return self._above(None, self.height)

    def _above(self, place: Place | None, count: int) -> Place:
        above = deque(islice(self._pages.backwards(place), count), maxlen=1)
        return above[0][0] if above else place or _TOP

    def _anchor_at(self, place: Place) -> Anchor:
        rows = self._pages.rows(place.entry, self._pages.piece_at(place.entry, place.start))
        before = _letters_before(rows[: place.row])
        blanks = len(before) - 1 - bisect_left(before, before[-1])
        return Anchor(place.entry, place.start, before[-1], blanks)

    def _place_of(self, anchor: Anchor) -> Place:
        piece = self._pages.piece_at(anchor.entry, anchor.start)
        rows = self._pages.rows(anchor.entry, piece)
        if self._resolved and self._resolved[0] == anchor and self._resolved[1] is rows:
            return self._resolved[2]
        before = _letters_before(rows)
        first = bisect_left(before, anchor.letters)
        row = min(first + anchor.blanks, bisect_right(before, anchor.letters) - 1, len(rows) - 1)
        place = Place(anchor.entry, piece.start, max(0, row))
        self._resolved = (anchor, rows, place)
        return place


def _letters_before(rows: list[Line]) -> list[int]:
    """A count for each row, and then the total."""
    counts = (sum(sum(map(str.isalnum, segment.text)) for segment in row) for row in rows)
    return [0, *accumulate(counts)]
