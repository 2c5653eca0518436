"""The terminal's output, written a whole frame at a time."""

import base64
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from prompt_toolkit.data_structures import Size
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.segment import Segment
from rich.style import Style

from generalist.render import Line, to_ansi
from generalist.repl import _look

# Bracketed paste, and xterm's modifyOtherKeys, which tells Shift+Enter from Enter.
_MODES_ON = "\x1b[?2004h\x1b[>4;1m\x1b[0m"
_MODES_OFF = "\x1b[?2004l\x1b[>4m\x1b[0m"
_FRAME_START = "\x1b[?2026h"
_FRAME_END = "\x1b[?2026l"


class Screen(Vt100_Output):
    """It never asks where the cursor is, which would cost a round trip for each line printed."""

    def __init__(self) -> None:
        super().__init__(
            sys.stdout,
            lambda: Size(_look.size().lines, _look.size().columns),
            default_color_depth=ColorDepth.DEPTH_4_BIT,
            enable_bell=False,
            enable_cpr=False,
        )
        self.lent = False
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
            self.write_raw(_MODES_ON if self._modes_on else _MODES_OFF)
        with suppress(OSError):  # the terminal has hung up, and its input is about to say so
            super().flush()

    def enable_bracketed_paste(self) -> None:
        self._modes_wanted = True

    def disable_bracketed_paste(self) -> None:
        self._modes_wanted = False

    def erase_down(self) -> None:
        # From the top left corner, tmux would first copy the screen into its scrollback.
        self.write_raw("\r\x1b[K\x1b[C\x1b[J\r")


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
