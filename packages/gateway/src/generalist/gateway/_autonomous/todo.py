"""The items of a Markdown to-do list, and marking them without disturbing the rest."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import dedent

from generalist.core._internal import Encoding, detect_encoding, well_formed

_BOM = "\ufeff"
_BULLET = re.compile(r"(\s*(?:[-*+]|\d{1,9}[.)])\s+)(\[\s?[xX-]?\s?\](?:\s+|$))?(.*)")
_RULE = re.compile(r"\s*([-*_])(\s*\1){2,}\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_HEADING = re.compile(r"(#{1,6})\s(.*)")
_UNDERLINE = re.compile(r"(=|-)\1+\s*")
_FINISHED = re.compile(r"\W*(done|completed?|finished|implemented)( items| tasks)?\W*", re.I)
_CONTENTS = re.compile(r"\[[^]]*\]\(#[^)]*\)\s*")
_NOTE = "- Not done: "


@dataclass(eq=False)
class TodoListItem:
    """One task of the list, and where it stands in the file."""

    title: str
    is_done: bool
    bullet: str
    """All that comes before its box."""
    line: int
    end: int
    """The line after the last that is indented beneath it."""
    has_box: bool
    note: str = ""
    """Why it is not done, to be written beneath it."""
    is_ticked_here: bool = False
    """It was not ticked in the text that was read."""


class TodoList:
    """A Markdown list that is written back as it was read, but for ticks and notes.

    Its items are the outermost checkboxes, or the outermost bullets if there is no checkbox.
    """

    def __init__(self, text: str) -> None:
        self._original = b""
        self._encoding = Encoding()
        self._mark = _BOM if text.startswith(_BOM) else ""
        self._newline = next((end for end in ("\r\n", "\n", "\r") if end in text), "\n")
        self._lines = re.split(r"\r\n|\r|\n", text.removeprefix(_BOM))
        bullets = list(self._bullets())
        self.items: list[TodoListItem] = []
        for item in [each for each in bullets if each.has_box] or bullets:
            is_nested = self.items and item.line < self.items[-1].end
            if item.title and not is_nested:
                item.end = self._end_of(item)
                self.items.append(item)

    @classmethod
    def from_bytes(cls, data: bytes) -> "TodoList":
        """The list in a file, whose encoding `bytes` will keep."""
        encoding = detect_encoding(data) or Encoding()
        todo = cls(data.decode(encoding.codec, encoding.errors))
        todo._original = data
        todo._encoding = encoding
        return todo

    def task(self, item: TodoListItem) -> str:
        """Its title and what is indented beneath it."""
        details = dedent("\n".join(self._lines[item.line + 1 : item.end]))
        return well_formed(f"{item.title}\n{details}".strip())

    def tick(self, item: TodoListItem) -> None:
        item.is_done = True
        item.is_ticked_here = True

    def tick_those_done_in(self, other: "TodoList") -> None:
        done = Counter(item.title for item in other.items if item.is_done)
        done.subtract(item.title for item in self.items if item.is_done)
        for item in self.items:
            if not item.is_done and done[item.title] > 0:
                done[item.title] -= 1
                self.tick(item)

    def __str__(self) -> str:
        lines: list[str | None] = [*self._lines]
        for item in self.items:
            # All get a box, since a list with one box has no other kind of item.
            if item.is_ticked_here or not item.has_box:
                lines[item.line] = f"{item.bullet}[{'x' if item.is_done else ' '}] {item.title}"
            if item.note or item.is_ticked_here:
                for number in range(item.line + 1, item.end):
                    if self._lines[number].lstrip().startswith(_NOTE):
                        lines[number] = None
            if item.note:
                note = f"{' ' * len(item.bullet.expandtabs(4))}{_NOTE}{item.note}"
                # A note quotes the model or a test, which may use any character.
                note = note.encode(self._encoding.codec, "replace").decode(self._encoding.codec)
                lines[item.end - 1] = self._newline.join(filter(None, [lines[item.end - 1], note]))
        return self._mark + self._newline.join(line for line in lines if line is not None)

    def __bytes__(self) -> bytes:
        text = str(self)
        try:
            return self._encoding.encode(text, self._original)
        except UnicodeError:
            # The file spells one character in two ways. Either of them reads the same.
            return self._encoding.encode(text)

    def _bullets(self) -> Iterator[TodoListItem]:
        finished_at = 0  # the level of the heading, such as "Done", that this is beneath
        for number, line in self._prose():
            found = None if _RULE.fullmatch(line) else _BULLET.fullmatch(line)
            if found and not _CONTENTS.fullmatch(found[3]):
                bullet, box, title = found.groups("")
                is_ticked = bool(box.strip("[] \t")) if box else finished_at > 0
                is_done = is_ticked or title.startswith("~~")
                yield TodoListItem(title.strip(), is_done, bullet, number, number + 1, bool(box))
            elif not found and (heading := self._heading(number)):
                level, text = heading
                if not finished_at or level <= finished_at:
                    finished_at = level if _FINISHED.fullmatch(text) else 0

    def _heading(self, number: int) -> tuple[int, str] | None:
        """The level and the text of the heading on this line, if there is one."""
        line, following = [*self._lines[number : number + 2], ""][:2]
        if marked := _HEADING.match(line):
            return len(marked[1]), marked[2]
        if line.strip() and _UNDERLINE.fullmatch(following):
            level = 1 if following.startswith("=") else 2
            return level, line
        return None

    def _prose(self) -> Iterator[tuple[int, str]]:
        """The lines outside code fences and comments."""
        closer = ""
        for number, line in enumerate(self._lines):
            if closer:
                if closer in line:
                    closer = ""
            elif (fence := _FENCE.match(line)) and fence[1] not in line[fence.end() :]:
                closer = fence[1]
            elif line.lstrip().startswith("<!--") and "-->" not in line:
                closer = "-->"
            else:
                yield number, line

    def _end_of(self, item: TodoListItem) -> int:
        end = item.line + 1
        depth = _depth(item.bullet)
        for number in range(end, len(self._lines)):
            line = self._lines[number]
            if not line.strip():
                continue
            is_wrapped = number == end and line.lstrip()[0].isalpha() and not self._heading(number)
            if _depth(line) <= depth and not is_wrapped:
                break
            end = number + 1
        return end


def _depth(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))
