"""One line of text that is never drawn."""

from textual import events

from generalist.render import Line
from generalist.tui._dialogs.field import Field
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.preamble import Preamble


class SecretDialog(Dialog[str]):
    """Gives the text, and shows a dot for each character."""

    def __init__(self, title: str) -> None:
        self._preamble = Preamble(title)
        super().__init__(self._preamble.title)
        self._field = Field("Paste it here. It stays hidden", masked=True)

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._preamble.lines(width, height - 1, self.palette)
        return [*lines, self._field.line(width, self.palette)]

    def hints(self) -> Hints:
        return [("Enter", "save"), *self._preamble.hints, ("Esc", "cancel")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "enter":
            self.finish(self._field.text)
        elif not self._preamble.press(event.key):
            self._field.press(event)

    def pasted(self, text: str) -> None:
        self._field.paste(text)
