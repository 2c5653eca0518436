"""A query above a list of what it matches."""

from typing import ClassVar, Generic

from rich.segment import Segment
from textual import events

from generalist.render import Line
from generalist.tui._dialogs.chooser import Chooser, Item
from generalist.tui._dialogs.field import Field
from generalist.tui._dialogs.frame import Dialog, Hints, Result
from generalist.tui._dialogs.rows import padded, paragraph, rule

# A longer query is a paste gone astray. Its start finds whatever the whole would.
_LONGEST_QUERY = 500


class SearchDialog(Dialog[Result], Generic[Item, Result]):
    """Its height does not change as the matches do."""

    ACTION: ClassVar[str] = "choose"
    list_height = 20

    def __init__(self, title: str, placeholder: str) -> None:
        super().__init__(title)
        self._field = Field(placeholder)
        self.matches = Chooser(self.describe)

    @property
    def wanted(self) -> str:
        return self._field.text[:_LONGEST_QUERY]

    def search(self) -> None:
        """Fill `matches` for what is `wanted`."""
        raise NotImplementedError

    def describe(self, item: Item, width: int) -> Line:
        raise NotImplementedError

    def take(self, item: Item) -> None:
        raise NotImplementedError

    def why_empty(self) -> str:
        return "Nothing matches."

    def accept(self) -> None:
        if (item := self.matches.chosen) is not None:
            self.take(item)

    def on_mount(self) -> None:
        self.search()

    def draw(self, width: int, height: int) -> list[Line]:
        theme = self.palette
        room = min(height - 2, self.list_height)
        rows = self.matches.lines(width, room, theme, self.highlight)
        rows = rows or [
            [Segment("  "), *line]
            for line in paragraph(self.why_empty(), max(width - 2, 1), theme.muted)[:room]
        ]
        query = [Segment("  "), *self._field.line(max(width - 2, 1), theme)]
        return [query, rule(width, theme, self.matches.position), *padded(rows, room)]

    def hints(self) -> Hints:
        return [("↑↓", "move"), ("Enter", self.ACTION), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "enter":
            self.accept()
        elif not self.matches.press(event.key):
            before = self.wanted
            self._field.press(event)
            if self.wanted != before:
                self.search()

    def pasted(self, text: str) -> None:
        self._field.paste(text)
        self.search()

    def wheeled(self, step: int) -> None:
        self.matches.move(step)

    def clicked(self, index: int) -> None:
        self.matches.choose(index)
        self.accept()
