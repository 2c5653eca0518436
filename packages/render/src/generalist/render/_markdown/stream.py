"""Markdown that is still arriving."""

import re

from rich.segment import Segment

from generalist.render._lines import ITALIC, Line, styled
from generalist.render._markdown.inline import Inline
from generalist.render._markdown.layout import Layout
from generalist.render._theme import Theme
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
        self._layout = Layout(room_beside(self._margin, width), theme)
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
        return self._dressed(lines)

    def tail(self) -> list[Line]:
        """How the text after the final lines looks for now."""
        self._advance()
        layout = self._layout.fork()
        self._end(layout)
        return self._dressed(layout.out)

    def finish(self) -> list[Line]:
        """End the text, and return every line that has not been taken."""
        self._advance(last=True)
        self._end(self._layout)
        self._open = ""
        return self.take()

    def resize(self, width: int) -> None:
        """Use this width for the lines that are not final yet."""
        self._width, self._layout.width = width, room_beside(self._margin, width)

    def _advance(self, *, last: bool = False) -> None:
        new = "".join(self._fragments)
        # The other half of a CRLF may be in the next fragment.
        self._fragments = ["\r"] if new.endswith("\r") and not last else []
        if not (new := new[:-1] if self._fragments else new):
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
            if Inline(piece, layout.theme).settled and piece.rfind("](") <= piece.rfind(")"):
                return len(piece)
            size = 2 * len(piece)
        if len(text) <= _LONGEST_PIECE:
            return 0
        word = _WORD_END.search(text, _LONGEST_PIECE - _USUAL_PIECE)
        return word.start() + 1 if word else _LONGEST_PIECE

    def _end(self, layout: Layout) -> None:
        if self._open or layout.in_line:
            layout.add(self._open.expandtabs(TAB), ends=True)
        layout.close()

    def _dressed(self, lines: list[Line]) -> list[Line]:
        if not self._margin:
            return lines
        quiet = self._layout.theme.muted + ITALIC
        lines = [styled(line, quiet) for line in lines]
        return beside(self._margin, self._margin, lines, self._width)


class Excerpt(MarkdownStream):
    """Lays out the text that follows what `before` has read."""

    def __init__(self, before: Layout, width: int, theme: Theme, *, reasoning: bool) -> None:
        super().__init__(width, theme, reasoning=reasoning)
        self._layout = before.fork()
        self._layout.theme = theme
        self.resize(width)

    def break_off(self) -> list[Line]:
        """Like `finish`, but an open fence goes on in the next excerpt."""
        self._advance(last=True)
        if self._open:
            self._layout.add(self._open.expandtabs(TAB), ends=True)
        if not self._layout.in_fence:
            self._layout.close()
        return self.take()
