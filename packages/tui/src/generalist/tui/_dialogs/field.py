"""One line of typed text."""

import re

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events

from generalist.render import Line, Theme, fit
from generalist.tui._dialogs.rows import flat

_CURSOR = Style(reverse=True)


class Field:
    """Textual's `Input` would draw a pasted escape, and edit out of step with the dialog's keys."""

    def __init__(self, placeholder: str, text: str = "", *, masked: bool = False) -> None:
        self._placeholder = placeholder
        self._masked = masked
        self._before = text
        self._after = ""

    @property
    def text(self) -> str:
        return self._before + self._after

    def paste(self, text: str) -> None:
        self._before += " ".join(text.strip("\r\n").splitlines())

    def press(self, event: events.Key) -> None:
        before = self._before
        after = self._after
        match event.key:
            case "backspace":
                before = before[:-1]
            case "delete":
                after = after[1:]
            case "left":
                before, after = before[:-1], before[-1:] + after
            case "right":
                before = before + after[:1]
                after = after[1:]
            case "home" | "ctrl+a":
                before = ""
                after = self.text
            case "end" | "ctrl+e":
                before = self.text
                after = ""
            case "ctrl+u":
                before = ""
            case "ctrl+w":
                before = re.sub(r"^\s*\S*", "", before[::-1])[::-1]
            case _:
                before += printed(event)
        self._before = before
        self._after = after

    def line(self, width: int, theme: Theme) -> Line:
        if not self.text:
            return fit([Segment(" ", _CURSOR), Segment(self._placeholder, theme.muted)], width)
        before = self._shown(self._before[-width:])
        after = self._shown(self._after[:width]) or " "
        while before and cell_len(before) > width - 2:
            before = before[1:]
        return fit([Segment(before), Segment(after[0], _CURSOR), Segment(after[1:])], width)

    def _shown(self, text: str) -> str:
        return "•" * len(text) if self._masked else flat(text)


def printed(event: events.Key) -> str:
    """The text that a key types, if any."""
    # Textual's is_printable is false for an ideographic space, and for an emoji's joiner.
    text = event.character or ""
    return text if text >= " " and text != "\x7f" else ""
