"""Reading a unified diff the way that models write one."""

from collections.abc import Container
from dataclasses import dataclass, field

from generalist.core import ToolError
from generalist.core._internal import lazy_regex
from generalist.tools._builtin.files.text import split_lines, without_end, without_mark

_RANGES = lazy_regex(r"@@+ *(?:-(\d{1,12})(?:,(\d+))?)? *(?:\+\d+(?:,\d+)?)? *(?:@@+)?(.*)")
_FENCES = ("```", "~~~")
_GIT_HEADER = "diff --git "
_WRAPPER_HEADERS = ("*** Update File:", "*** Add File:")
_WRAPPER_LINES = ("*** Begin Patch", "*** End Patch")
_ONLY_CHANGES = "patch_file cannot delete or move a file. Use bash for that."


@dataclass(slots=True)
class Hunk:
    """One block of changed lines, with the unchanged lines around it as context."""

    start: int | None = None
    """The index of its first line, if the header gives a usable one."""
    heading: str = ""
    """What follows the @@, usually the line that opens the enclosing function."""
    only_inserts: bool = False
    """The header says that the hunk has no context."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """A sign, which is "" for context that lost its space, and the text after it."""
    at_end: bool = False
    final_newline: bool | None = None
    """Whether the file must come to end in a newline, if the hunk says."""

    @property
    def has_changes(self) -> bool:
        return any(sign in ("+", "-") for sign, _ in self.lines)

    @property
    def before(self) -> list[str]:
        """The lines that the file must have for the hunk to fit."""
        return [text for sign, text in self.lines if sign != "+"]


@dataclass(slots=True)
class Diff:
    """The changes to one file. `creates` means that the diff says the file is new."""

    hunks: list[Hunk] = field(default_factory=list)
    creates: bool = False


def parse(diff: str, file_lines: Container[str]) -> Diff:
    """The hunks that change something. `file_lines` tells a removed `-- x` from a header."""
    lines = _unfenced([without_end(line) for line in split_lines(without_mark(diff))])
    parser = _Parser(file_lines, has_ranges=any(line.startswith("@@") for line in lines))
    position = 0
    while position < len(lines):
        position += parser.take(*lines[position : position + 3])
    return parser.finish()


def _unfenced(lines: list[str]) -> list[str]:
    """What is inside a code fence that opens before the diff does."""
    for start, line in enumerate(lines):
        if line.startswith(("@@", "+", "-")):
            break
        if line.startswith(_FENCES):
            fence = _fence(line)
            closings = [n for n in range(start + 1, len(lines)) if lines[n].rstrip() == fence]
            end = closings[-1] if closings else len(lines)
            return lines[start + 1 : end]
    return lines


def _fence(opening: str) -> str:
    return opening[: len(opening) - len(opening.lstrip(opening[0]))]


class _Parser:
    """Reads a diff line by line, and tolerates the headers that models get wrong or leave out."""

    def __init__(self, file_lines: Container[str], has_ranges: bool) -> None:
        self._file_lines = file_lines
        self._has_ranges = has_ranges
        self._diff = Diff()
        self._hunk: Hunk | None = None
        self._names: dict[str, str] = {}

    def take(self, line: str, second: str = "", third: str = "") -> int:
        """Read the next line, given the two after it, and return how many lines that used."""
        if self._is_file_header(line, second, third):
            self._file_header(_name(line), _name(second))
            return 2
        if line.startswith(("*** Delete File:", "*** Move to:")):
            raise ToolError(_ONLY_CHANGES)
        if line.startswith((_GIT_HEADER, *_WRAPPER_HEADERS)):
            self._begin_file(line[0], line.split(maxsplit=2)[-1].removeprefix("File:").strip())
            self._diff.creates |= line.startswith("*** Add")
        elif ranges := _RANGES.match(line):
            self._begin_hunk(_hunk(*ranges.groups()))
        elif line.startswith(_WRAPPER_LINES):
            self._hunk = None
        elif self._hunk:
            _add_line(self._hunk, line)
        elif self._opens_bare_hunk(line):
            _add_line(self._begin_hunk(Hunk()), line)
        return 1

    def finish(self) -> Diff:
        for hunk in self._diff.hunks:
            while hunk.lines and hunk.lines[-1] == ("", ""):
                hunk.lines.pop()
            if self._diff.creates:
                hunk.lines = [(sign or "+", text) for sign, text in hunk.lines]
        self._diff.hunks = [hunk for hunk in self._diff.hunks if hunk.has_changes]
        if not self._diff.hunks and not self._diff.creates:
            raise ToolError(
                "The diff has no changes. After a line of @@, start each line with a space "
                "for context, - to remove it or + to add it."
            )
        return self._diff

    def _is_file_header(self, line: str, second: str, third: str) -> bool:
        if not (line.startswith("--- ") and second.startswith("+++ ")):
            return False
        if self._hunk is None:
            return self._has_ranges or line[1:] not in self._file_lines
        return third.startswith("@@") and line[1:] not in self._file_lines

    def _opens_bare_hunk(self, line: str) -> bool:
        """Changes with no @@ above them are a hunk, not a preamble to be skipped."""
        is_header = line.startswith(("--- ", "+++ ")) or line == "---"
        return line.startswith((" ", "+", "-")) and not (self._has_ranges and is_header)

    def _file_header(self, old: str, new: str) -> None:
        if new == "/dev/null":
            raise ToolError(_ONLY_CHANGES)
        self._begin_file("+", new)
        self._diff.creates |= old == "/dev/null"

    def _begin_file(self, style: str, name: str) -> None:
        """Each `style` of header spells a name differently, so names are compared within one."""
        first = self._names.setdefault(style, name)
        if first != name:
            raise ToolError(
                f"The diff changes more than one file ({first} and {name}). "
                "Call patch_file once for each file."
            )
        self._hunk = None

    def _begin_hunk(self, hunk: Hunk) -> Hunk:
        self._diff.hunks.append(hunk)
        self._hunk = hunk
        return hunk


def _name(header: str) -> str:
    return header[4:].partition("\t")[0].strip()


def _hunk(number: str | None, count: str | None, heading: str) -> Hunk:
    if number is None:
        return Hunk(heading=heading.strip())
    if count == "0":
        # An empty range is numbered by the line before it.
        return Hunk(int(number), heading.strip(), only_inserts=True)
    return Hunk(max(int(number) - 1, 0), heading.strip())


def _add_line(hunk: Hunk, line: str) -> None:
    if line.startswith("\\ ") and hunk.lines:
        sign = hunk.lines[-1][0]
        hunk.at_end = True
        if sign == "+":
            hunk.final_newline = False
        elif sign == "-" and hunk.final_newline is None:
            hunk.final_newline = True
    elif line.startswith("*** End of File"):
        hunk.at_end = True
    elif line.startswith((" ", "+", "-")):
        hunk.lines.append((line[0], line[1:]))
    else:
        hunk.lines.append(("", line))
