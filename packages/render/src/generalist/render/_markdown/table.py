"""Pipe tables."""

import re
from dataclasses import dataclass

from generalist.render._grid import Alignment, Grid, Row
from generalist.render._lines import Line, Theme
from generalist.render._markdown.inline import inline

_PIPE = re.compile(r"(?<!\\)\|")
_DELIMITER = re.compile(":?-+:?")
# Rows wait, so that the columns can suit them all. Past these, the columns are fixed.
_MOST_HELD_ROWS = 40
_MOST_HELD_CHARACTERS = 8_000
_SLACK = 4


@dataclass(slots=True)
class PipeTable:
    """A Markdown table whose rows are arriving. The first rows wait, to decide the columns."""

    header: list[str]
    alignments: list[Alignment]
    fixed: bool = False
    """Whether enough rows have come to choose the columns."""
    _held: tuple[str, ...] = ()
    _size: int = 0
    _grid: Grid | None = None

    @classmethod
    def begun_by(cls, header: str, delimiter: str) -> "PipeTable | None":
        names = _split(header)
        marks = [mark.strip() for mark in _split(delimiter)]
        if len(names) != len(marks) or not all(map(_DELIMITER.fullmatch, marks)):
            return None
        return cls(names, list(map(_alignment, marks)))

    def hold(self, text: str) -> None:
        self._held += (text,)
        self._size += len(text) + len(self.header)
        self.fixed = len(self._held) >= _MOST_HELD_ROWS or self._size >= _MOST_HELD_CHARACTERS

    def add(self, text: str, width: int, theme: Theme) -> list[Line]:
        """Take a row, and return the lines that are now final."""
        if self.fixed:
            return self._fixed_grid(width, theme).row(self._row(text, theme))
        self.hold(text)
        return self._fixed_grid(width, theme).opening() if self.fixed else []

    def close(self, width: int, theme: Theme) -> list[Line]:
        return [] if self.fixed else self._lay_out(width, theme, 0).opening()

    def _fixed_grid(self, width: int, theme: Theme) -> Grid:
        if self._grid is None or self._grid.width != width:
            self._grid = self._lay_out(width, theme, _SLACK)
        return self._grid

    def _lay_out(self, width: int, theme: Theme, slack: int) -> Grid:
        header = [_cell(name, theme) for name in self.header]
        rows = [self._row(text, theme) for text in self._held]
        return Grid(header, rows, width, theme, self.alignments, slack)

    def _row(self, text: str, theme: Theme) -> Row:
        cells = _split(text)
        last = len(self.header) - 1
        cells = [*cells[:last], *[""] * (last - len(cells)), "|".join(cells[last:])]
        return [_cell(cell, theme) for cell in cells]


def _split(text: str) -> list[str]:
    cells = _PIPE.split(text.strip().removeprefix("|"))
    return cells[:-1] if len(cells) > 1 and not cells[-1] else cells


def _cell(text: str, theme: Theme) -> Line:
    return inline(text.strip().replace("\\|", "|"), theme)


def _alignment(mark: str) -> Alignment:
    if mark.endswith(":"):
        return "centre" if mark.startswith(":") else "right"
    return "left"
