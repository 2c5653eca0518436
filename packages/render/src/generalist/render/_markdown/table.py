"""Pipe tables."""

import re
from dataclasses import dataclass

from generalist.render._grid import Alignment, Grid, Row
from generalist.render._lines import Line
from generalist.render._markdown.inline import inline
from generalist.render._theme import Theme

_PIPE = re.compile(r"(?<!\\)\|")
_DELIMITER = re.compile(":?-+:?")
# Rows wait, so that the columns can suit them all. Past these, the columns are fixed.
_MOST_HELD_ROWS = 40
_MOST_HELD_CHARACTERS = 8_000
_SLACK = 4


@dataclass(slots=True)
class Table:
    theme: Theme
    header: Row
    alignments: list[Alignment]
    _held: tuple[Row, ...] = ()
    _size: int = 0
    _grid: Grid | None = None

    @classmethod
    def begun_by(cls, header: str, delimiter: str, theme: Theme) -> "Table | None":
        names, marks = _split(header), [mark.strip() for mark in _split(delimiter)]
        if len(names) != len(marks) or not all(map(_DELIMITER.fullmatch, marks)):
            return None
        return cls(theme, [_cell(name, theme) for name in names], list(map(_alignment, marks)))

    def add(self, text: str, width: int) -> list[Line]:
        """Take a row, and return the lines that are now final."""
        cells, last = _split(text), len(self.header) - 1
        cells = [*cells[:last], *[""] * (last - len(cells)), "|".join(cells[last:])]
        row = [_cell(cell, self.theme) for cell in cells]
        if self._grid:
            if self._grid.width != width:
                self._grid = self._lay_out(width, _SLACK)
            return self._grid.row(row)
        self._held += (row,)
        self._size += len(text) + len(row)
        if len(self._held) < _MOST_HELD_ROWS and self._size < _MOST_HELD_CHARACTERS:
            return []
        self._grid = self._lay_out(width, _SLACK)
        return self._grid.opening()

    def close(self, width: int) -> list[Line]:
        return [] if self._grid else self._lay_out(width, 0).opening()

    def _lay_out(self, width: int, slack: int) -> Grid:
        return Grid(self.header, self._held, width, self.theme, self.alignments, slack)


def _split(text: str) -> list[str]:
    cells = _PIPE.split(text.strip().removeprefix("|"))
    return cells[:-1] if len(cells) > 1 and not cells[-1] else cells


def _cell(text: str, theme: Theme) -> Line:
    return inline(text.strip().replace("\\|", "|"), theme)


def _alignment(mark: str) -> Alignment:
    if mark.endswith(":"):
        return "centre" if mark.startswith(":") else "right"
    return "left"
