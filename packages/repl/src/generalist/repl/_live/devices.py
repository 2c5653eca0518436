"""The terminal's input and output, in the forms that prompt-toolkit works with."""

import base64
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache

from prompt_toolkit.data_structures import Size
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import ALL_KEYS, Keys
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.segment import Segment
from rich.style import Style

from generalist.render import Line, to_ansi
from generalist.render._internal import (
    RESTORE_TITLE,
    SAVE_TITLE,
    EarlyPrompt,
    Key,
    KeyDecoder,
    Paste,
    TerminalEvent,
    terminal_size,
)
from generalist.repl import _terminal as _terminal

# prompt-toolkit has no names for these, and as sequences they would make Esc wait for a second key.
ALT_ENTER = Keys.F22
ALT_UP = Keys.F23
ESC = Keys.F24

_CHUNK = 65_536
_SPECIAL_KEYS = {
    Key("enter", alt=True): ALT_ENTER,
    Key("up", alt=True): ALT_UP,
    Key("tab", shift=True): Keys.BackTab,
    Key("tab", alt=True): Keys.BackTab,  # the Linux console's Shift+Tab
}


class TerminalInput(Vt100Input):
    """Reads stdin with the decoder that the dashboard uses, in place of prompt-toolkit's own.

    prompt-toolkit calls `flush_keys` after each pause. With `vi` keys, Esc belongs to vi.
    """

    def __init__(self, *, vi: bool, on_report: Callable[[str], None]) -> None:
        super().__init__(sys.stdin)
        self.stdin_reader = PosixStdinReader(self.fileno(), "replace", sys.stdin.encoding)
        self._decoder = KeyDecoder(on_report)
        self._escape = Keys.Escape if vi else ESC

    def _typed_ahead(self) -> list[KeyPress]:
        """Keys from before raw mode, when the driver turned each Enter into a line feed."""
        text = self.stdin_reader.read(_CHUNK).replace("\n", "\r")
        return self._presses(self._decoder.feed(text) + self._decoder.flush())

    def take_over(self, early: EarlyPrompt | None) -> list[KeyPress]:
        """All that was typed before the live prompt, at the `early` one or with none."""
        if early is None:
            return self._typed_ahead()
        was_raw = early.is_shown
        typed = self._presses(early.hand_over())
        return typed if was_raw else typed + self._typed_ahead()

    def read_keys(self) -> list[KeyPress]:
        return self._presses(self._decoder.feed(self.stdin_reader.read(_CHUNK)))

    def flush_keys(self) -> list[KeyPress]:
        return self._presses(self._decoder.flush())

    def _presses(self, events: list[TerminalEvent]) -> list[KeyPress]:
        presses = []
        for event in events:
            if isinstance(event, Paste):
                presses.append(KeyPress(Keys.BracketedPaste, event.text))
            elif isinstance(event, Key) and event.name == "escape":
                presses.append(KeyPress(self._escape, "\x1b"))
            elif isinstance(event, Key):
                presses += _presses_for(event)
        return presses


def _presses_for(key: Key) -> list[KeyPress]:
    if key in _SPECIAL_KEYS:
        return [KeyPress(_SPECIAL_KEYS[key], "")]
    if key.alt:  # prompt-toolkit knows Alt as an Esc before the key.
        return [KeyPress(Keys.Escape, "\x1b"), *_presses_for(replace(key, alt=False))]
    character = _character_of(key)
    if character:
        known = ANSI_SEQUENCES.get(character)
        return [KeyPress(known if isinstance(known, Keys) else character, character)]
    name = key.name
    if key.shift:
        name = f"s-{name}"
    if key.ctrl:
        name = f"c-{name}"
    # The data is what gets inserted if no binding takes the key, so there must be none.
    return [KeyPress(Keys(name), "")] if name in ALL_KEYS else []


def _character_of(key: Key) -> str:
    """The one character that a plain terminal sends for the key, if there is one."""
    if key.name == "enter":
        return "\n" if key.shift or key.ctrl else "\r"
    if len(key.name) > 1:
        return {"tab": "\t", "backspace": "\x7f"}.get(key.name, "")
    if key.ctrl and "@" <= key.name <= "z":
        return chr(ord(key.name) & 0x1F)
    return key.name


_FRAME_START = "\x1b[?2026h"
_FRAME_END = "\x1b[?2026l"


class TerminalOutput(Vt100_Output):
    """Writes to stdout a whole frame at a time, so that no half-drawn state is ever seen.

    It never asks where the cursor is, which would cost a round trip for each line printed.
    """

    def __init__(self) -> None:
        super().__init__(
            sys.stdout,
            lambda: Size(terminal_size().lines, terminal_size().columns),
            default_color_depth=ColorDepth.DEPTH_4_BIT,
            enable_bell=False,
            enable_cpr=False,
        )
        self.lent = False
        self.title = ""
        """The sequence that sets the title. It holds only while the prompt has the terminal."""
        self._shown_title = ""
        self._in_frame = False
        self._modes_on = False
        self._modes_wanted = False

    def begin_frame(self) -> None:
        """Hold everything back until `end_frame`, so that no erased state is ever seen."""
        self._in_frame = True
        self.write_raw(_FRAME_START)

    def end_frame(self) -> None:
        if self._in_frame:
            self._in_frame = False
            self.write_raw(_FRAME_END)
        self.flush()

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Write nothing while another program has the terminal."""
        self.lent = True
        try:
            yield
        finally:
            self.lent = False

    def copy(self, text: str) -> None:
        self.write_raw(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x07")

    def write_raw(self, data: str) -> None:
        if not self.lent:
            super().write_raw(data)

    def flush(self) -> None:
        if self._in_frame:
            return
        if self._modes_on != self._modes_wanted:
            self._modes_on = self._modes_wanted
            self.write_raw(_terminal.MODES_ON if self._modes_on else _terminal.MODES_OFF)
        self._update_title()
        with suppress(OSError):  # the terminal has hung up, and its input is about to say so
            super().flush()

    def _update_title(self) -> None:
        title = self.title if self._modes_on and not self.lent else ""
        if title != self._shown_title:
            if not self._shown_title:
                self.write_raw(SAVE_TITLE)
            self.write_raw(title or RESTORE_TITLE)
            self._shown_title = title

    def enable_bracketed_paste(self) -> None:
        self._modes_wanted = True

    def disable_bracketed_paste(self) -> None:
        self._modes_wanted = False

    def erase_down(self) -> None:
        self.write_raw(_terminal.ERASE_DOWN)


def fragments(lines: Iterable[Line]) -> StyleAndTextTuples:
    """Lines, in the form that prompt-toolkit draws."""
    parts: StyleAndTextTuples = []
    for line in lines:
        parts += [(style_name(style), text) for text, style, _ in line]
        parts.append(("", "\n"))
    return parts[:-1]


@lru_cache(maxsize=256)
def style_name(style: Style | None) -> str:
    return to_formatted_text(ANSI(to_ansi([[Segment(" ", style)]], "standard")))[0][0]
