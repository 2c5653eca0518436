"""Keeping what a program prints, and laying it out."""

from collections.abc import Sequence

from rich.segment import Segment

from generalist.core._internal import lazy_regex, record
from generalist.render._calls.words import View, wrap_within
from generalist.render._lines import Line
from generalist.render._wrap import beside, clean_line, wrap

_ROWS_FOR_A_LINE = 3
# Test runners rule their headings out to the width of a terminal that was not this one.
_RULED = lazy_regex(r"([=_!-])\1{2,}+ (.+?) \1{3,}")
# This stands for the middle of a long output in a `Step`.
NOT_KEPT = lazy_regex(r"\[… lines not kept: (\d[\d,]{0,14}) …\]")
MOST_LINES = 1_000
_LONGEST_LINE = 4_000
# Colours, cursor moves, titles and links. The last one on a line may not have ended yet.
_ESCAPE = lazy_regex(
    r"\x1b(?:\[[0-?]*+[ -/]*+(?:[@-~]|$)|\][^\x07\x1b]*+(?:\x07|\x1b\\|$)|[()][0-B]|[78=>]|$)"
)


class OutputTail:
    """The end of what a program has printed. It counts every line and keeps the latest.

    A line is cleaned of escape codes only when it is shown, because most never are.
    """

    __slots__ = ("_dropped", "_lines", "_open")

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._open = ""
        self._dropped = 0

    def feed(self, text: str) -> None:
        *whole, partial = (self._open + text).split("\n")
        self._open = _bounded(partial)
        self._lines += map(_bounded, whole[-MOST_LINES:])
        excess = max(0, len(self._lines) - MOST_LINES)
        self._dropped += excess + max(0, len(whole) - MOST_LINES)
        del self._lines[:excess]

    def last(self, count: int = MOST_LINES) -> tuple[int, list[str]]:
        """How many lines come before the last `count`, and those lines."""
        lines = [*self._lines, self._open]
        while lines and not _as_seen(lines[-1]):
            lines.pop()
        shown = lines[-count:]
        return self._dropped + len(lines) - len(shown), list(map(_as_seen, shown))


def _lines_in(line: str) -> int:
    note = NOT_KEPT.fullmatch(line)
    return int(note[1].replace(",", "")) if note else 1


def _bounded(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"…{line[1 - _LONGEST_LINE :]}"


def _as_seen(line: str) -> str:
    """A progress bar draws over itself after each carriage return."""
    latest = _ESCAPE.sub("", line).rstrip("\r").rpartition("\r")[2]
    return clean_line(latest).rstrip(" ")


@record
class Output:
    """Lines that are safe to print, and how many `earlier` ones were not kept."""

    lines: Sequence[str]
    earlier: int = 0

    @classmethod
    def of(cls, text: str, *, whole: bool = False) -> "Output":
        """The end of the text, which is enough to choose a few lines from, or the `whole`."""
        if whole:
            lines = [_as_seen(line) for line in text.lstrip("\r\n").split("\n")]
            while lines and not lines[-1]:
                lines.pop()
            return cls(lines)
        tail = OutputTail()
        tail.feed(text.lstrip("\r\n"))
        earlier, lines = tail.last()
        return cls(lines, earlier)

    def rows(self, chosen: Sequence[int], view: View, *, muted: bool = True) -> list[Line]:
        """The lines with these indexes behind a bar, or all of them if the view is unfolded."""
        bar = [Segment("│ ", view.theme.muted)]
        inner = view.beside(bar)
        room = inner.width
        style = view.theme.muted if muted and not view.unfolded else None
        if view.unfolded:
            rows = inner.left_out(self.earlier, "earlier line")
            for text in self.lines:
                rows += wrap([Segment(text, style)] if text else [], room, words=False)
            return beside(bar, bar, rows, view.width)
        each = []
        for index in chosen:
            text = self.lines[index]
            if ruled := _RULED.fullmatch(text[:300]):
                text = ruled[2]
            each.append(wrap_within([Segment(text, style)] if text else [], room, _ROWS_FOR_A_LINE))
        hidden = (text for index, text in enumerate(self.lines) if index not in chosen)
        count = self.earlier + sum(map(_lines_in, hidden))
        place = self._place_of_the_count(chosen)
        each.insert(place, inner.left_out(count, "earlier line" if place == 0 else "more line"))
        return beside(bar, bar, [row for rows in each for row in rows], view.width)

    def _place_of_the_count(self, chosen: Sequence[int]) -> int:
        """Where lines are missing, if that is one place, and otherwise at the end."""
        edges = [-1, *chosen, len(self.lines)]
        gaps = [place for place in range(len(chosen) + 1) if edges[place + 1] - edges[place] > 1]
        if not gaps:
            return 0
        return gaps[0] if len(gaps) == 1 else len(chosen)
