"""The end of what a program has printed."""

import re

from generalist.render._wrap import clean_line

_MOST_LINES = 1_000
_LONGEST_LINE = 4_000
# Colours, cursor moves, titles and links. The last one on a line may not have ended yet.
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+(?:[@-~]|$)|\][^\x07\x1b]*+(?:\x07|\x1b\\|$)|[()][0-B]|[78=>]|$)"
)


class Output:
    """Counts every line and keeps the latest. A line is cleaned only when it is shown."""

    __slots__ = ("_dropped", "_lines", "_open")

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._open = ""
        self._dropped = 0

    def feed(self, text: str) -> None:
        *whole, partial = (self._open + text).split("\n")
        self._open = _bounded(partial)
        self._lines += map(_bounded, whole[-_MOST_LINES:])
        excess = max(0, len(self._lines) - _MOST_LINES)
        self._dropped += excess + max(0, len(whole) - _MOST_LINES)
        del self._lines[:excess]

    def last(self, count: int = _MOST_LINES) -> tuple[int, list[str]]:
        """How many lines come before the last `count`, and those lines."""
        lines = [*self._lines, self._open]
        while lines and not _as_seen(lines[-1]):
            lines.pop()
        shown = lines[-count:]
        return self._dropped + len(lines) - len(shown), list(map(_as_seen, shown))


def kept(text: str) -> str:
    """The lines of `text` that an `Output` would keep."""
    if text.count("\n") < _MOST_LINES:
        return text
    return "\n".join(text.rstrip().rsplit("\n", _MOST_LINES)[-_MOST_LINES:])


def _bounded(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"…{line[1 - _LONGEST_LINE :]}"


def _as_seen(line: str) -> str:
    """A progress bar draws over itself after each carriage return."""
    latest = _ESCAPE.sub("", line).rstrip("\r").rpartition("\r")[2]
    return clean_line(latest).rstrip(" ")
