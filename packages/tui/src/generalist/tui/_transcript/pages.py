"""The rows of a log, laid out only as far as someone walks through them."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from generalist import render
from generalist.render import Line
from generalist.tui._transcript.entries import Entry, Piece
from generalist.tui._transcript.log import Log

_MOST_ROWS = 5_000
# However long they are, so that the pieces of one screen cannot push each other out.
_FEWEST_PIECES = 64


class Place(NamedTuple):
    """A row: its entry's index, its piece's start, and its number in that piece."""

    entry: int
    start: int
    row: int


class Pages:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.width = 80
        self.theme = render.DARK
        self.unfolded = False
        self.opened: Entry | None = None
        """A call that is unfolded though the others are not."""
        self._cache: OrderedDict[tuple[int, int], tuple[Piece, list[Line]]] = OrderedDict()
        self._size = 0

    def forget(self) -> None:
        self._cache.clear()
        self._size = 0

    def piece_at(self, index: int, offset: int) -> Piece:
        return self.log.entries[index].pieces()[self._number(index, offset)]

    def rows(self, index: int, piece: Piece) -> list[Line]:
        key = (index, piece.start)
        known, rows = self._cache.pop(key, (None, []))
        if known is not piece:
            self._size -= len(rows)
            rows = self._lay_out(index, piece)
            self._size += len(rows)
        self._cache[key] = (piece, rows)
        while len(self._cache) > _FEWEST_PIECES and self._size + len(self._cache) > _MOST_ROWS:
            self._size -= len(self._cache.popitem(last=False)[1][1])
        return rows

    def onwards(self, place: Place) -> Iterator[tuple[Place, Line]]:
        """The rows from `place` on, or from the next one if that has gone."""
        for index in filter(self.log.shows, range(place.entry, len(self.log.entries))):
            pieces = self.log.entries[index].pieces()
            first = self._number(index, place.start) if index == place.entry else 0
            for piece in (pieces[number] for number in range(first, len(pieces))):
                rows = self.rows(index, piece)
                skipped = place.row if (index, piece.start) == place[:2] else 0
                for row in range(skipped, len(rows)):
                    yield Place(index, piece.start, row), rows[row]

    def backwards(self, place: Place | None = None) -> Iterator[tuple[Place, Line]]:
        """The rows before `place`, or all of them, last first."""
        last = place.entry if place else len(self.log.entries) - 1
        for index in filter(self.log.shows, range(last, -1, -1)):
            pieces = self.log.entries[index].pieces()
            first = self._number(index, place.start) if place and index == last else len(pieces) - 1
            for piece in (pieces[number] for number in range(first, -1, -1)):
                rows = self.rows(index, piece)
                end = place.row if place and (index, piece.start) == place[:2] else len(rows)
                for row in reversed(range(min(end, len(rows)))):
                    yield Place(index, piece.start, row), rows[row]

    def fraction(self, place: Place) -> float:
        """About how far through the log a place is. Every entry counts the same."""
        pieces = self.log.entries[place.entry].pieces()
        number = self._number(place.entry, place.start)
        within = place.row / max(1, len(self.rows(place.entry, pieces[number])))
        entries = place.entry - 1 + (number + within) / len(pieces)
        return max(0, entries) / max(1, len(self.log.entries) - 1)

    def _number(self, index: int, offset: int) -> int:
        pieces = self.log.entries[index].pieces()
        return bisect_right(pieces, offset, key=attrgetter("start")) - 1

    def _lay_out(self, index: int, piece: Piece) -> list[Line]:
        entry = self.log.entries[index]
        before = self.log.entries[index - 1]
        if isinstance(piece.block, render.CallBlock):
            piece.block.unfolded = self.unfolded or entry is self.opened
        rows = piece.block.lines(self.width, self.theme)
        if piece.start:
            return [[], *rows, []] if isinstance(piece.block, render.NoticeBlock) else rows
        return [[], *rows] if rows and not entry.kind == before.kind == "notice" else rows
