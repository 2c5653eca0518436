"""Text on its way to the terminal's scrollback, where it can never be changed."""

from collections.abc import Sequence

from generalist.render import Block, ColourSystem, Line, to_ansi
from generalist.repl import _look


class Scrollback:
    """Gathers output until `take`, with a blank line wherever its source changes.

    With `margin` there is one before the first, too.
    """

    def __init__(self, *, margin: bool) -> None:
        self.theme = _look.theme()
        self.styled = _look.can_redraw()
        self._parts: list[str] = []
        self._source = object() if margin else None
        self._mid_line = False

    def show(self, block: Block, source: object = None) -> None:
        self.add(block.lines(_look.size().columns, self.theme), source or block)

    def add(self, lines: Sequence[Line], source: object) -> None:
        colours: ColourSystem | None = "standard" if self.styled else None
        self.write(to_ansi(lines, colours), source)

    def write(self, text: str, source: object) -> None:
        """Add text that is already safe to show. It need not end its line."""
        if not self.continues(source):
            text = text.lstrip("\n")
        if not text:
            return
        if self._source is not None and not self.continues(source):
            self._parts.append("\n" * (1 + self._mid_line))
        self._parts.append(text)
        self._source = source
        self._mid_line = not text.endswith("\n")

    def continues(self, source: object) -> bool:
        return source is self._source

    def end_line(self, *, echoed: bool = False) -> None:
        """Finish an open line, unless the terminal has `echoed` an Enter, and so done that."""
        if self._mid_line and not echoed:
            self._parts.append("\n")
        self._mid_line = False

    def take(self) -> str:
        text = "".join(self._parts)
        self._parts = []
        return text
