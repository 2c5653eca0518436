"""The items of a Markdown to-do list, and marking them without disturbing the rest."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import dedent

_ENTRY = re.compile(r"(\s*(?:[-*+]|\d{1,9}[.)])\s+)(\[\s?[xX-]?\s?\](?:\s+|$))?(.*)")
_RULE = re.compile(r"\s*([-*_])(\s*\1){2,}\s*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_FINISHED = re.compile(r"#+\W*(done|completed?|finished|implemented)\b", re.IGNORECASE)
_NOTE = "- Not done: "


@dataclass(eq=False)
class Item:
    title: str
    is_done: bool
    bullet: str
    """All that comes before its box."""
    line: int
    end: int
    """The line after the last that is indented beneath it."""
    has_box: bool
    note: str = ""
    is_ticked_here: bool = False


class TodoList:
    """Its items are the outermost checkboxes, or the outermost bullets if there is no checkbox."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = re.split(r"\r\n|\r|\n", text)
        entries = list(self._entries())
        self.items: list[Item] = []
        for entry in [each for each in entries if each.has_box] or entries:
            if entry.title and not (self.items and entry.line < self.items[-1].end):
                entry.end = self._end_of(entry)
                self.items.append(entry)

    def task(self, item: Item) -> str:
        """Its title and what is indented beneath it."""
        details = dedent("\n".join(self._lines[item.line + 1 : item.end]))
        return f"{item.title}\n{details}".strip()

    def tick(self, item: Item) -> None:
        item.is_done = item.is_ticked_here = True

    def tick_those_done_in(self, other: "TodoList") -> None:
        done = Counter(item.title for item in other.items if item.is_done)
        done.subtract(item.title for item in self.items if item.is_done)
        for item in self.items:
            if not item.is_done and done[item.title] > 0:
                done[item.title] -= 1
                self.tick(item)

    def __str__(self) -> str:
        lines = self._lines.copy()
        for item in self.items:
            # All get a box, since a list with one box has no other kind of item.
            if item.is_ticked_here or not item.has_box:
                lines[item.line] = f"{item.bullet}[{'x' if item.is_done else ' '}] {item.title}"
            if item.note:
                indent = " " * len(item.bullet.expandtabs(4))
                lines[item.end - 1] += f"{self._newline}{indent}{_NOTE}{item.note}"
        return self._newline.join(lines)

    def _entries(self) -> Iterator[Item]:
        is_finished = False
        for number, line in self._prose():
            if line.startswith("#"):
                is_finished = bool(_FINISHED.match(line))
            elif (entry := _ENTRY.fullmatch(line)) and not _RULE.fullmatch(line):
                bullet, box, title = entry.groups("")
                is_done = bool(box.strip("[] \t")) if box else is_finished
                is_done |= title.startswith("~~")
                yield Item(title.strip(), is_done, bullet, number, number + 1, bool(box))

    def _prose(self) -> Iterator[tuple[int, str]]:
        """The lines outside code fences and comments."""
        closer = ""
        for number, line in enumerate(self._lines):
            if closer:
                closer = "" if closer in line else closer
            elif (fence := _FENCE.match(line)) and fence[1] not in line[fence.end() :]:
                closer = fence[1]
            elif line.lstrip().startswith("<!--") and "-->" not in line:
                closer = "-->"
            else:
                yield number, line

    def _end_of(self, item: Item) -> int:
        end, depth = item.line + 1, _depth(item.bullet)
        for number in range(end, len(self._lines)):
            if self._lines[number].strip():
                if _depth(self._lines[number]) <= depth:
                    break
                end = number + 1
        return end


def _depth(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))
