"""The work of `grep`: searching the lines of files with a regular expression."""

import io
import math
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.core import ToolError
from generalist.tools._builtin.files.listing import DirEntry, FolderWalk
from generalist.tools._builtin.files.paths import PathFilter, shown
from generalist.tools._builtin.files.required_text import RequiredText
from generalist.tools._builtin.files.text import (
    MOST_TEXT,
    TextFile,
    as_seen,
    read_if_wanted,
    without_mark,
)
from generalist.tools._builtin.files.wildcards import compile_choices, expand_braces, subject

if TYPE_CHECKING:
    import regex

_MOST_MATCHES = 2_000
_MOST_LINES = 50_000
_MOST_CONTEXT = 1_000
_LONGEST_GLOB = 4_096
_WIDTH = 500
_MOST_ENCODINGS_NAMED = 3
_BLOCK = 2**16
_SECONDS_A_MATCH = 2
_MOST_REPEATS = 100_000
# Searching many lines at once is far quicker. But anchors, lookarounds and possessive repeats
# could tell the difference, and a leading [^...] would run on from every start.
_SEES_PAST_LINE = re.compile(r"\\[AZzGK]|\(\?(?!:|i\))|\(\*|[*+?}]\+|^[(^]*\[\^")


class _TooSlow(Exception):
    """One attempt at a match took too long."""


class _Full(Exception):
    """There is more to report than a result may hold."""


def search(
    cwd: Path,
    target: Path,
    pattern: str,
    path_filter: PathFilter,
    remarks: list[str],
    *,
    glob: str,
    context: int,
    ignore_case: bool,
) -> str:
    """The lines that match. Whatever may be missing from them is added to `remarks`."""
    if not 0 <= context <= _MOST_CONTEXT:
        raise ToolError(f"context is a number of lines from 0 to {_MOST_CONTEXT:,}, not {context}.")
    walk = FolderWalk(cwd, target, path_filter)
    report = _Report(context)
    compiled = _compile(pattern, ignore_case)
    searcher = _Searcher(compiled, RequiredText(pattern, ignore_case), walk, report)
    try:
        if not target.is_dir():
            searcher.search_file(TextFile.read(target), shown(cwd, target))
        elif not searcher.search_files(_files(cwd, walk, glob)) and glob:
            remarks.append(f"grep searched nothing, because no file matches glob={glob!r}.")
    except _Full:
        remarks.append(
            f"grep was cut at {report.matches:,} matches, so its result is incomplete. "
            "Narrow the pattern, path or glob, or count in Python."
        )
    except _TooSlow as error:
        raise ToolError(
            f"The pattern takes too long on {error}. "
            "Remove nested repeats such as (a+)+ and any leading .*, or search another path."
        ) from None
    remarks += walk.warnings()
    if searcher.assumed:
        named = ", ".join(searcher.assumed[:_MOST_ENCODINGS_NAMED])
        more = ", and others" if len(searcher.assumed) > _MOST_ENCODINGS_NAMED else ""
        remarks.append(f"grep read files that are not UTF-8: {named}{more}.")
    if report.has_shortened_lines:
        remarks.append(f"grep cut each line of over {_WIDTH} characters, where it shows [...].")
    return "\n".join(report.lines)


def _files(cwd: Path, walk: FolderWalk, glob: str) -> Iterator[DirEntry]:
    """The files that `glob` picks, or all the others if it starts with `!`.

    It may describe a file's name, or any part of its path that ends with the name.
    """
    files = (entry for entry in walk if entry.is_file(follow_symlinks=False))
    if not glob:
        return files
    if len(glob) > _LONGEST_GLOB:
        raise ToolError(f"Give a glob of up to {_LONGEST_GLOB:,} characters, such as *.py.")
    is_negated = glob.startswith("!")
    # Paths in the project are compared as they are shown, which is without the project's own.
    choices = expand_braces(glob.removeprefix("!").removeprefix(f"{cwd}/"))
    pattern = compile_choices(map(_at_any_depth, choices))

    def is_picked(file: DirEntry) -> bool:
        matches = bool(pattern.fullmatch(subject(walk.shown(file).lstrip("/"), is_folder=False)))
        return not matches if is_negated else matches

    return filter(is_picked, files)


def _at_any_depth(glob: str) -> str:
    inside = "**" if glob.endswith("/") else ""
    return f"**/{glob.removeprefix('./').lstrip('/')}{inside}"


class _Report:
    """The lines of a result, in the form of `grep -n`. Raises `_Full` when it can take no more."""

    def __init__(self, context: int) -> None:
        self.context = context
        self.lines: list[str] = []
        self.matches = 0
        self.has_shortened_lines = False
        self._next_place = ("", 0)
        self._before: deque[tuple[int, str]] = deque(maxlen=context)
        self._lines_to_follow = 0

    def start_file(self) -> None:
        self._before.clear()
        self._lines_to_follow = 0

    def add_match(self, name: str, number: int, line: str, position: int) -> None:
        if self.matches == _MOST_MATCHES or len(self.lines) >= _MOST_LINES:
            raise _Full
        while self._before:
            self._add(name, *self._before.popleft(), "-")
        self._add(name, number, line, ":", position)
        self.matches += 1
        self._lines_to_follow = self.context

    def add_other(self, name: str, number: int, line: str) -> None:
        """Take a line that does not match, which is shown if it is near one that does."""
        if self._lines_to_follow:
            self._lines_to_follow -= 1
            self._add(name, number, line, "-")
        else:
            self._before.append((number, line))

    def _add(self, name: str, number: int, line: str, mark: str, position: int = 0) -> None:
        if self.context and self.lines and (name, number) != self._next_place:
            self.lines.append("--")
        self._next_place = (name, number + 1)
        self.has_shortened_lines |= len(line) > _WIDTH
        self.lines.append(f"{name}{mark}{number}{mark}{_excerpt(line, position)}")


class _Searcher:
    """Searches files in blocks of many lines, and adds what it finds to a report."""

    def __init__(
        self, regex: "regex.Pattern[str]", required: RequiredText, walk: FolderWalk, report: _Report
    ) -> None:
        self._regex = regex
        self._required = required
        self._walk = walk
        self._report = report
        self._line_by_line = bool(_SEES_PAST_LINE.search(regex.pattern))
        self.assumed: list[str] = []
        """Each file whose encoding was guessed, with the guess. Those that matched come first."""

    def search_files(self, files: Iterator[DirEntry]) -> int:
        """Search each file, and return how many there were."""
        required = self._required
        is_wanted = required.is_in
        count = 0
        for entry in files:
            count += 1
            try:
                if source := read_if_wanted(entry.path, is_wanted, is_ascii=required.is_ascii):
                    self.search_file(source, self._walk.shown(entry))
            except (OSError, UnicodeError, ToolError):
                continue  # A file that is binary, unreadable or gone does not spoil the search.
        return count

    def search_file(self, source: TextFile, name: str) -> None:
        self._report.start_file()
        matches_before = self._report.matches
        try:
            if self._required.is_rare and source.is_plain and not self._report.context:
                self._search_likely_lines(name, source.data)
            else:
                self._search_blocks(name, source)
        except TimeoutError:
            raise _TooSlow(name) from None
        finally:
            if source.encoding.is_assumed:
                index = 0 if self._report.matches > matches_before else len(self.assumed)
                self.assumed.insert(index, f"{name} as {source.encoding.name}")

    def _search_likely_lines(self, name: str, data: bytes) -> None:
        """Only the lines that have the required text are decoded."""
        for index, raw in self._required.lines_to_try(data):
            line = as_seen(raw.decode(errors="surrogateescape")).removesuffix("\n")
            if index == 0:
                line = without_mark(line)
            if match := self._search(line):
                self._report.add_match(name, index + 1, line, match.start())
            if self._walk.out_of_time:
                return

    def _search_blocks(self, name: str, source: TextFile) -> None:
        with source.open() as file:
            for first, block in _blocks(file):
                self._search_block(name, first, block)
                if self._walk.out_of_time:
                    return

    def _search_block(self, name: str, first: int, block: str) -> None:
        report = self._report
        may_match = self._may_match(block)
        if not (may_match or report.context):
            return
        lines = list(enumerate(block.removesuffix("\n").split("\n"), first))
        if not may_match:
            # Only the ends of this block can be near a match.
            del lines[report.context : -report.context]
        for number, line in lines:
            match = self._search(line) if may_match else None
            if match:
                report.add_match(name, number, line, match.start())
            else:
                report.add_other(name, number, line)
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


def _compile(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    # Unlike `re`, this library can time out, and lets other threads run while it works.
    import regex

    # It also unrolls counted repeats, so `(a{9999}){9999}` would take gigabytes to compile.
    of_groups = math.prod(max(int(n), 1) for n in re.findall(r"\)\{(\d{1,12})", pattern))
    of_others = sum(int(n) for n in re.findall(r"(?<!\))\{(\d{1,12})", pattern))
    if of_groups * max(of_others, 1) > _MOST_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * in their place.")
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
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
        yield number, as_seen(without_mark(block) if number == 1 else block)
        number += block.count("\n")


def _excerpt(line: str, position: int) -> str:
    if len(line) <= _WIDTH:
        return line
    start = max(position - _WIDTH // 5, 0)
    end = start + _WIDTH
    before = "[...]" if start else ""
    after = "[...]" if end < len(line) else ""
    return before + line[start:end] + after
