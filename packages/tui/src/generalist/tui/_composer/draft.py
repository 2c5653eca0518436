"""The text being written, and a caret in it."""

import re

from rich.cells import get_character_cell_size

from generalist.core import sanitise
from generalist.render._internal import line_of, unmarked

_MOST_CHARACTERS = 2_000
_MOST_LINES = 12
# A collapsed paste stands in the text as one surrogate, which no real text holds. So the caret
# steps over it, and Backspace takes it whole.
_FIRST_MARK = 0xD800
_MARKS = 0x800
_MARK = re.compile(r"[\ud800-\udfff]")
_JOINER = "\u200d"
_BLANKS = {"\t": "    ", "\n": " ", "\u2028": " ", "\u2029": " "}


class Draft:
    def __init__(self, text: str = "") -> None:
        self.text = ""
        self.caret = 0
        self._pastes: list[tuple[str, str]] = []
        self.paste(text)

    @property
    def whole(self) -> str:
        """The text with every collapsed paste in its place, as a line to submit."""
        return line_of(self._expanded(self.text))

    @property
    def has_collapsed(self) -> bool:
        return bool(self._pastes and _MARK.search(self.text))

    def label(self, character: str) -> str:
        """What stands for the character if it is a collapsed paste, or else nothing."""
        index = ord(character) - _FIRST_MARK
        return self._pastes[index][0] if 0 <= index < len(self._pastes) else ""

    def shown(self, character: str) -> str:
        if " " <= character <= "~":
            return character
        return self.label(character) or _BLANKS.get(character) or sanitise(unmarked(character))

    def insert(self, text: str) -> None:
        self._put(_MARK.sub("\ufffd", text))

    def paste(self, text: str) -> None:
        """Insert the text, collapsed if it is long."""
        lines = text.rstrip("\n").count("\n") + 1
        if (len(text) <= _MOST_CHARACTERS and lines <= _MOST_LINES) or len(self._pastes) == _MARKS:
            return self.insert(text)
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        self._put(chr(_FIRST_MARK + len(self._pastes)))
        self._pastes.append((f"[paste {len(self._pastes) + 1}: {size}]", _MARK.sub("\ufffd", text)))
        return None

    def expand(self) -> None:
        self.caret = len(self._expanded(self.text[: self.caret]))
        self.text = self._expanded(self.text)
        self._pastes = []

    def cut(self, place: int) -> str:
        """Remove and return what lies between the caret and `place`."""
        start, end = sorted((self.caret, place))
        removed = self._expanded(self.text[start:end])
        self.text = self.text[:start] + self.text[end:]
        self.caret = start
        return removed

    # Places that the caret can move or cut to.

    def left(self) -> int:
        place = max(self.caret - 1, 0)
        while self._continues(place):
            place -= 1
        return place

    def right(self) -> int:
        place = min(self.caret + 1, len(self.text))
        while self._continues(place):
            place += 1
        return place

    def word_left(self) -> int:
        before = self.text[: self.caret].rstrip()
        return len(before) - len(before.rsplit(None, 1)[-1]) if before else 0

    def word_right(self) -> int:
        word = re.compile(r"\s*\S*").match(self.text, self.caret)
        return word.end() if word else self.caret

    def line_start(self) -> int:
        return self.text.rfind("\n", 0, self.caret) + 1

    def line_end(self) -> int:
        end = self.text.find("\n", self.caret)
        return len(self.text) if end < 0 else end

    def _continues(self, place: int) -> bool:
        """Whether the character here is drawn as part of the one before it."""
        if not 0 < place < len(self.text) or "\n" in self.text[place - 1 : place + 1]:
            return False
        first = self.shown(self.text[place])[0]
        return self.text[place - 1] == _JOINER or not get_character_cell_size(first)

    def _put(self, text: str) -> None:
        self.text = self.text[: self.caret] + text + self.text[self.caret :]
        self.caret += len(text)

    def _expanded(self, text: str) -> str:
        return _MARK.sub(lambda mark: self._pastes[ord(mark[0]) - _FIRST_MARK][1], text)
