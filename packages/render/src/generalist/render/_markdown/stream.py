"""Markdown that is still arriving: as one stream of lines, or as parts that are laid out alone."""

import re
from dataclasses import dataclass

from rich.segment import Segment

from generalist.render._lines import ITALIC, MONO, Block, Line, Theme, styled
from generalist.render._markdown.inline import InlineParser
from generalist.render._markdown.layout import MarkdownLayout, StructureScanner
from generalist.render._wrap import TAB, beside, harmless, room_beside

# A long line is laid out in pieces. Where they end depends on the text alone, never on how it
# arrived, which is why any fragments give the same lines.
_USUAL_PIECE = 240
_LONGEST_PIECE = 4_000
_WORD_END = re.compile(r"[^ )] ")
_NOT_PROSE = re.compile(r"\||```|~~~|^#")


class MarkdownStream:
    """Lays out Markdown as it arrives, at a cost that depends only on what is new.

    Call `feed` for each fragment, `take` and `tail` once a frame, and `finish` at the end.
    With `reasoning`, the text is muted and set behind a bar.
    """

    def __init__(self, width: int, theme: Theme, *, reasoning: bool = False) -> None:
        self._margin = [Segment("┊ ", theme.muted)] if reasoning else []
        self._width = width
        self._layout = MarkdownLayout(room_beside(self._margin, width), theme)
        self._fragments: list[str] = []
        self._open = ""

    def feed(self, text: str) -> None:
        """Add text, and do no work on it yet."""
        self._fragments.append(text)

    def take(self) -> list[Line]:
        """The lines that have become final since the last call. They never change."""
        self._advance()
        lines = self._layout.out
        self._layout.out = []
        return self._with_margin(lines)

    def tail(self) -> list[Line]:
        """How the text after the final lines looks for now."""
        self._advance()
        layout = self._layout.fork()
        self._end(layout)
        return self._with_margin(layout.out)

    def finish(self) -> list[Line]:
        """End the text, and return every line that has not been taken."""
        self._advance(last=True)
        self._end(self._layout)
        self._open = ""
        return self.take()

    def resize(self, width: int) -> None:
        """Use this width for the lines that are not final yet."""
        self._width = width
        self._layout.width = room_beside(self._margin, width)

    def _advance(self, *, last: bool = False) -> None:
        new = "".join(self._fragments)
        # The other half of a CRLF may be in the next fragment.
        self._fragments = []
        if new.endswith("\r") and not last:
            self._fragments = ["\r"]
            new = new[:-1]
        if not new:
            return
        *whole, partial = (self._open + harmless(new)).split("\n")
        for line in whole:
            self._layout.add(self._shorten(line).expandtabs(TAB), ends=True)
        self._open = self._shorten(partial)

    def _shorten(self, line: str) -> str:
        """Lay out the line's leading pieces, and return the rest."""
        start = 0
        while size := self._piece(line[start : start + _LONGEST_PIECE + 1]):
            self._layout.add(line[start : start + size].expandtabs(TAB), ends=False)
            start += size
        return line[start:]

    def _piece(self, text: str) -> int:
        """How much of the text can be laid out before more of its line is known."""
        layout = self._layout
        size = _USUAL_PIECE
        while not layout.in_fence and (word := _WORD_END.search(text, size)):
            piece = text[: word.start() + 1]
            if not layout.in_line and _NOT_PROSE.search(piece):
                break
            is_in_link = piece.rfind("](") > piece.rfind(")")
            if not is_in_link and InlineParser(piece, layout.theme).settled:
                return len(piece)
            size = 2 * len(piece)
        if len(text) <= _LONGEST_PIECE:
            return 0
        word = _WORD_END.search(text, _LONGEST_PIECE - _USUAL_PIECE)
        return word.start() + 1 if word else _LONGEST_PIECE

    def _end(self, layout: MarkdownLayout) -> None:
        if self._open or layout.in_line:
            layout.add(self._open.expandtabs(TAB), ends=True)
        layout.close()

    def _with_margin(self, lines: list[Line]) -> list[Line]:
        if not self._margin:
            return lines
        quiet = self._layout.theme.muted + ITALIC
        lines = [styled(line, quiet) for line in lines]
        return beside(self._margin, self._margin, lines, self._width)


class _PartStream(MarkdownStream):
    """Lays out the text that follows what `before` has read."""

    def __init__(
        self, before: MarkdownLayout, width: int, theme: Theme, *, reasoning: bool
    ) -> None:
        super().__init__(width, theme, reasoning=reasoning)
        self._layout = before.fork()
        self._layout.theme = theme
        self.resize(width)

    def break_off(self) -> list[Line]:
        """Like `finish`, but an open fence goes on in the next part."""
        self._advance(last=True)
        if self._open:
            self._layout.add(self._open.expandtabs(TAB), ends=True)
        if not self._layout.in_fence:
            self._layout.close()
        return self.take()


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
    _before: MarkdownLayout
    _reasoning: bool
    _last: bool

    def lines(self, width: int, theme: Theme) -> list[Line]:
        stream = _PartStream(self._before, width, theme, reasoning=self._reasoning)
        stream.feed(self.text)
        return stream.finish() if self._last else stream.break_off()


class MarkdownParts:
    """Cuts Markdown as it arrives, so that a viewport need lay out only the parts that it shows.

    Their lines in order are those of the whole text, but a line of over 4,000 characters starts a
    new row at each cut.
    """

    def __init__(self, *, reasoning: bool = False) -> None:
        self._reasoning = reasoning
        self._scanner = StructureScanner(1, MONO)
        self._before = self._scanner.fork()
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
        scanner = self._scanner
        scanner.add(text.expandtabs(TAB), ends=ends)
        self._lines.append(f"{text}\n" if ends else text)
        self._size += len(self._lines[-1])
        if not ends or self._size >= (_CODE_PART if scanner.in_fence else _USUAL_PART):
            if scanner.holding and self._size >= _LONGEST_PART:
                scanner.close()
            if not scanner.holding:
                self._parts.append(self._part("".join(self._lines), last=False))
                self._before = scanner.fork()
                self._lines = []
                self._start += self._size
                self._size = 0

    def _part(self, text: str, *, last: bool) -> MarkdownPart:
        return MarkdownPart(self._start, text, self._before, self._reasoning, last)
