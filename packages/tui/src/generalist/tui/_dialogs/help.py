"""F1: the keys and the commands."""

from textual import events

from generalist.core import TableShown
from generalist.render import Line, TableBlock
from generalist.tui._dialogs.controls import Scroller
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.rows import rule


class HelpDialog(Dialog[None]):
    """Shows the table of keys above the table of commands."""

    WIDEST = 120

    def __init__(self, keys: TableShown, commands: TableShown) -> None:
        super().__init__("Help")
        self._tables = TableBlock(keys), TableBlock(commands)
        self._page = Scroller()
        self._laid_out_for = 0

    def draw(self, width: int, height: int) -> list[Line]:
        if width != self._laid_out_for:
            keys, commands = (table.lines(width, self.palette) for table in self._tables)
            self._page.rows = [*keys, [], *commands]
            self._laid_out_for = width
        return [*self._page.lines(height - 1), rule(width, self.palette, self._page.out_of_view)]

    def hints(self) -> Hints:
        return [("↑↓ PgUp PgDn", "scroll"), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        if event.key in ("f1", "enter", "q"):
            self.finish(None)
        self._page.press(event.key)

    def wheeled(self, step: int) -> None:
        self._page.wheel(step)
