"""A question that is too long for a dialog's border, and so stands at the top of its body."""

from generalist.render import Line, Theme
from generalist.tui._dialogs.frame import Hints
from generalist.tui._dialogs.rows import paragraph, rule
from generalist.tui._dialogs.scroller import Scroller

_LONGEST_TITLE = 32


class Preamble:
    """A short question is the dialog's `title` instead, and has no lines."""

    def __init__(self, question: str) -> None:
        is_short = len(question) <= _LONGEST_TITLE and "\n" not in question
        self.title, self._text = (question, "") if is_short else ("Question", question)
        self._page = Scroller()
        self._laid_out_for = 0
        self._scrolls = False

    @property
    def hints(self) -> Hints:
        return [("PgUp PgDn", "read")] * self._scrolls

    def lines(self, width: int, height: int, theme: Theme) -> list[Line]:
        if not self._text:
            return []
        if width != self._laid_out_for:
            self._page.rows = paragraph(self._text, width)
            self._laid_out_for = width
        room = max(min(height - 1, len(self._page.rows)), 1)
        self._scrolls = room < len(self._page.rows)
        return [*self._page.lines(room), rule(width, theme, self._page.out_of_view)]

    def press(self, key: str) -> bool:
        """Returns whether the key was taken, to scroll the question."""
        if taken := self._scrolls and key in ("pageup", "pagedown"):
            self._page.press(key)
        return taken
