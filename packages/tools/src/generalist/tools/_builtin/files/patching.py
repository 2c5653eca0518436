"""Applying a diff to a file."""

from pathlib import Path

from generalist.core import ToolError
from generalist.tools._builtin.files.diffs import Hunk, parse
from generalist.tools._builtin.files.escapes import damage_warnings
from generalist.tools._builtin.files.nearest import name_lines
from generalist.tools._builtin.files.placing import Placer
from generalist.tools._builtin.files.reading import TextFile
from generalist.tools._builtin.files.text import (
    BOM,
    as_seen,
    split_lines,
    split_mark,
    usual_end,
    without_end,
)
from generalist.tools._builtin.files.writing import encode, save


def patch(file: TextFile, diff: str, remarks: list[str]) -> tuple[str, bytes]:
    """Apply every hunk or none. Returns where they went, and the new content."""
    path = Path(file.path)
    exists = path.exists()
    content = file.text()
    if file.has_cr_ends:
        content = content.replace("\r", "\n")
    mark, text = split_mark(content)
    seen = [line.removesuffix("\n") for line in split_lines(as_seen(text))]
    parsed = parse(diff, set(seen))
    if parsed.creates and text:
        raise ToolError(f"The diff creates a file, but {path} exists. Use write_file.")
    if not (exists or parsed.creates or all(hunk.only_inserts for hunk in parsed.hunks)):
        raise FileNotFoundError(path)
    draft = _Draft(text, usual_end(text) or usual_end(diff) or "\n")
    note = _apply(parsed.hunks, Placer(seen), draft)
    patched = mark + draft.text().removeprefix(BOM) if mark else draft.text()
    if exists and patched == content:
        raise ToolError("The diff leaves the file as it is. To change line ends, use edit_file.")
    data = encode(file, patched.replace("\n", "\r") if file.has_cr_ends else patched)
    save(path, data)
    remarks += damage_warnings(path.name, content, patched)
    return note if exists else "created it.", data


class _Draft:
    """Changes noted against the original lines, so that hunks may share context."""

    def __init__(self, text: str, end: str) -> None:
        self._lines = split_lines(text)
        self._end = end
        self._final_newline = text.endswith("\n") or not text
        if not self._final_newline:
            self._lines[-1] += end
        self._open_line = None if self._final_newline else self._lines[-1]
        self._removed: set[int] = set()
        self._added: dict[int, list[str]] = {}

    def change(self, hunk: Hunk, position: int, name: str) -> None:
        removed: set[int] = set()
        added: dict[int, list[str]] = {}
        for sign, line in hunk.lines:
            if sign == "+":
                added.setdefault(position, []).append(line + self._end_before(position))
                continue
            if sign == "-":
                removed.add(position)
            position += 1
        if removed & self._removed or any(place in self._added for place in added):
            raise ToolError(f"{name} changes the same lines as an earlier one. Merge the two.")
        self._removed |= removed
        self._added |= added
        if hunk.final_newline is not None and position == len(self._lines):
            self._final_newline = hunk.final_newline

    def text(self) -> str:
        lines: list[str] = []
        for position, line in enumerate(self._lines):
            lines += self._added.get(position, ())
            if position not in self._removed:
                lines.append(line)
        lines += self._added.get(len(self._lines), ())
        if lines and not self._final_newline:
            last = lines[-1]
            lines[-1] = (
                last.removesuffix(self._end) if last is self._open_line else without_end(last)
            )
        return "".join(lines)

    def _end_before(self, position: int) -> str:
        """New lines end like the line that they replace or follow."""
        if not self._lines:
            return self._end
        return usual_end(self._lines[max(position - 1, 0)][-2:])


def _apply(hunks: list[Hunk], placer: Placer, draft: _Draft) -> str:
    numbers = []
    for number, hunk in enumerate(hunks, 1):
        name = f"Hunk {number} of {len(hunks)}"
        try:
            start = placer.place(hunk, name)
            draft.change(hunk, start, name)
        except ToolError as error:
            raise ToolError(f"Nothing was changed. {error}") from None
        numbers.append(start + 1)
    count = "1 hunk" if len(hunks) == 1 else f"{len(hunks):,} hunks"
    return " ".join([f"applied {count}, at {name_lines(numbers)}.", *placer.notes])
