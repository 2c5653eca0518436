"""Long Markdown, as short parts that can each be laid out alone."""

from dataclasses import dataclass

from generalist.render._lines import Block, Line
from generalist.render._markdown.layout import Layout, Skimmer
from generalist.render._markdown.stream import Excerpt
from generalist.render._theme import MONO, Theme
from generalist.render._wrap import TAB, harmless

_USUAL_PART = 400
# Code is cut less often, because a string that spans two parts loses its colour in the second.
_CODE_PART = 4_000
_LONGEST_PART = 16_000
_LONGEST_LINE = 4_000
_WORD_ROOM = 200


@dataclass(frozen=True, slots=True, eq=False)
class MarkdownPart(Block):
    """The sanitised `text` that begins at `start`. A CRLF counts as one character."""

    start: int
    text: str
    _before: Layout
    _reasoning: bool
    _last: bool

    def lines(self, width: int, theme: Theme) -> list[Line]:
        excerpt = Excerpt(self._before, width, theme, reasoning=self._reasoning)
        excerpt.feed(self.text)
        return excerpt.finish() if self._last else excerpt.break_off()


class MarkdownParts:
    """Cuts Markdown as it arrives, so that a viewport need lay out only the parts that it shows.

    Their lines in order are those of the whole text, but a line of over 4,000 characters starts a
    new row at each cut.
    """

    def __init__(self, *, reasoning: bool = False) -> None:
        self._reasoning = reasoning
        self._skimmer = Skimmer(1, MONO)
        self._before = self._skimmer.fork()
        self._parts: list[MarkdownPart] = []
        self._fragments: list[str] = []
        self._lines: list[str] = []
        self._open = ""
        self._start = 0
        self._size = 0

    def feed(self, text: str) -> None:
        """Add text, and do no work on it yet."""
        self._fragments.append(text)

    def parts(self) -> list[MarkdownPart]:
        """One or more. All but the last are final, and the list is valid until the next call."""
        if self._fragments or not self._parts:
            del self._parts[-1:]
            self._advance()
            self._parts.append(self._part("".join(self._lines) + self._open, last=True))
        return self._parts

    def _advance(self) -> None:
        new = "".join(self._fragments)
        # The other half of a CRLF may be in the next fragment.
        self._fragments = ["\r"] if new.endswith("\r") else []
        *whole, partial = (self._open + harmless(new.removesuffix("\r"))).split("\n")
        for line in whole:
            self._add(self._shorten(line), ends=True)
        self._open = self._shorten(partial)

    def _shorten(self, line: str) -> str:
        """Make parts of a long line's start, and return the rest."""
        start = 0
        while len(line) - start > _LONGEST_LINE:
            end = start + _LONGEST_LINE
            end = line.rfind(" ", end - _WORD_ROOM, end) + 1 or end
            self._add(line[start:end], ends=False)
            start = end
        return line[start:]

    def _add(self, text: str, *, ends: bool) -> None:
        skimmer = self._skimmer
        skimmer.add(text.expandtabs(TAB), ends=ends)
        self._lines.append(f"{text}\n" if ends else text)
        self._size += len(text) + ends
        if not ends or self._size >= (_CODE_PART if skimmer.in_fence else _USUAL_PART):
            if skimmer.holding and self._size >= _LONGEST_PART:
                skimmer.close()
            if not skimmer.holding:
                self._parts.append(self._part("".join(self._lines), last=False))
                self._before = skimmer.fork()
                self._lines = []
                self._start = self._start + self._size
                self._size = 0

    def _part(self, text: str, *, last: bool) -> MarkdownPart:
        return MarkdownPart(self._start, text, self._before, self._reasoning, last)
