"""Searching the lines of files with a regular expression."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.core import ToolError
from generalist.tools._files.paths import shown
from generalist.tools._files.reading import MOST_TEXT, open_text
from generalist.tools._files.text import BOM, as_seen
from generalist.tools._files.walking import MOST_SECONDS, Walk

if TYPE_CHECKING:
    import regex

_MOST_MATCHES = 2_000
_WIDTH = 500
_BLOCK = 2**16
_SECONDS_A_MATCH = 2
_MOST_REPEATS = 100_000
# Searching many lines at once is far quicker. But anchors, lookarounds and possessive repeats
# could tell the difference, and a leading [^...] would run on from every start.
_SEES_PAST_LINE = re.compile(r"\\[AZzGK]|\(\?(?!:|i\))|\(\*|[*+?}]\+|^[(^]*\[\^")


class _TooSlow(Exception):
    """One attempt at a match took too long."""


def search(cwd: Path, target: Path, pattern: str) -> str:
    walk = Walk(cwd, target)
    searcher = _Searcher(pattern, walk)
    matches = (
        searcher.in_tree() if target.is_dir() else searcher.in_file(target, shown(cwd, target))
    )
    try:
        lines = list(islice(matches, _MOST_MATCHES + 1))
    except _TooSlow as error:
        raise ToolError(
            f"The pattern takes too long on {error}. "
            "Remove nested repeats such as (a+)+ and any leading .*, or search another path."
        ) from None
    if len(lines) > _MOST_MATCHES:
        lines[-1] = f"[Cut at {_MOST_MATCHES:,} matches. Narrow the pattern or the path.]"
    elif walk.out_of_time:
        lines.append(f"[Cut after {MOST_SECONDS} seconds. Search a smaller path.]")
    return "\n".join(lines)


class _Searcher:
    def __init__(self, pattern: str, walk: Walk) -> None:
        self._regex, self._walk = _compile(pattern), walk
        self._line_by_line = bool(_SEES_PAST_LINE.search(pattern))

    def in_tree(self) -> Iterator[str]:
        for entry in self._walk:
            if entry.is_file(follow_symlinks=False):
                # A file that is binary, unreadable or gone does not spoil the search.
                with suppress(OSError, UnicodeError, ToolError):
                    yield from self.in_file(entry.path, self._walk.shown(entry))

    def in_file(self, path: str | Path, name: str) -> Iterator[str]:
        with open_text(path) as file:
            try:
                for first, block in _blocks(file):
                    for offset, text in self._in_block(block):
                        yield f"{name}:{first + offset}:{text}"
                    if self._walk.out_of_time:
                        return
            except TimeoutError:
                raise _TooSlow(name) from None

    def _in_block(self, block: str) -> Iterator[tuple[int, str]]:
        if not self._may_match(block):
            return
        for offset, line in enumerate(block.removesuffix("\n").split("\n")):
            if match := self._search(line):
                yield offset, _excerpt(line, match.start())
            if self._walk.out_of_time:
                return

    def _may_match(self, block: str) -> bool:
        try:
            return self._line_by_line or bool(self._search(block))
        except TimeoutError:
            # A pattern that runs on across line ends may still be quick on each line.
            self._line_by_line = True
            return True

    def _search(self, text: str) -> "regex.Match[str] | None":
        return self._regex.search(text, concurrent=True, timeout=_SECONDS_A_MATCH)


def _compile(pattern: str) -> "regex.Pattern[str]":
    # Unlike `re`, this library can time out, and lets other threads run while it works.
    import regex

    # It also unrolls counted repeats, so `(a{9999}){9999}` would take gigabytes to compile.
    of_groups = math.prod(max(int(n), 1) for n in re.findall(r"\)\{(\d{1,12})", pattern))
    of_others = sum(int(n) for n in re.findall(r"(?<!\))\{(\d{1,12})", pattern))
    if of_groups * max(of_others, 1) > _MOST_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * in their place.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, ValueError, RecursionError) as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. "
            "To find plain text, pass it through re.escape."
        ) from None


def _blocks(file: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Whole lines, many at a time, with the number of the first."""
    number = 1
    while block := file.read(_BLOCK):
        if len(block) == _BLOCK:
            block += file.readline(MOST_TEXT)
        yield number, as_seen(block.removeprefix(BOM) if number == 1 else block)
        number += block.count("\n")


def _excerpt(line: str, position: int) -> str:
    if len(line) <= _WIDTH:
        return line
    start = max(position - _WIDTH // 5, 0)
    end = start + _WIDTH
    return ("[...]" if start else "") + line[start:end] + ("[...]" if end < len(line) else "")
