"""A small editor for one piece of text."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import TextArea

from generalist.core import sanitise
from generalist.render import Line
from generalist.render._internal import line_of, mark_pasted, unmarked
from generalist.tui._dialogs.field import printed
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.preamble import Preamble

_NEW_LINE = ("shift+enter", "ctrl+j", "alt+enter")
_ACTIONS = {
    binding.key: binding.action
    for binding in Binding.make_bindings(TextArea.BINDINGS)
    if binding.action not in ("copy", "cut", "paste")
}


class Editor(TextArea):
    """Keeps control characters, and shows pictures of them. Its dialog hands it each key."""

    def get_line(self, line_index: int) -> Text:
        shown = sanitise(unmarked(self.document.get_line(line_index)))
        return Text(shown, end="", no_wrap=True)

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()

    def write(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)


class TextDialog(Dialog[str]):
    """Gives the text as edited. If it `is_line`, no paste makes it a command."""

    AUTO_FOCUS = "Editor"
    DEFAULT_CSS = """
    TextDialog Editor, TextDialog Editor:focus {
        height: auto;
        min-height: 1;
        padding: 0;
        border: none;
        background: $background;
        scrollbar-size-vertical: 1;
    }
    """

    def __init__(self, title: str, initial: str, *, is_line: bool = False) -> None:
        self._preamble = Preamble(title)
        super().__init__(self._preamble.title)
        self._initial = initial
        self._is_line = is_line

    def widgets(self) -> ComposeResult:
        self._editor = Editor(self._initial, highlight_cursor_line=False)
        self._editor.cursor_blink = False
        yield self._editor

    def on_mount(self) -> None:
        self._editor.move_cursor(self._editor.document.end)
        self.call_after_refresh(self._editor.scroll_cursor_visible)

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._preamble.lines(width, height - 3, self.palette)
        height = max(height - len(lines), 1)
        self._editor.styles.min_height = min(height, 3)
        self._editor.styles.max_height = height
        return lines

    def hints(self) -> Hints:
        return [("Enter", "save"), *self._preamble.hints, ("Ctrl+J", "new line"), ("Esc", "cancel")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "enter":
            self.finish(line_of(self._editor.text))
        elif text := "\n" if event.key in _NEW_LINE else printed(event):
            self._editor.write(text)
        elif not self._preamble.press(event.key) and event.key in _ACTIONS:
            await self._editor.run_action(_ACTIONS[event.key])

    def pasted(self, text: str) -> None:
        self._editor.write(mark_pasted(text) if self._is_line else text)
