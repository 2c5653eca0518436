"""The dashboard as it looks before Textual has loaded. A test compares it with the real one."""

import os
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from rich.color import Color, blend_rgb
from rich.segment import Segment
from rich.style import Style

from generalist.render import MONO, ColourSystem, Line, fit, to_ansi
from generalist.render._internal import BOLD, POINTER, EarlyDraft, terminal_size
from generalist.tui._colours import colours_for

if TYPE_CHECKING:
    from generalist.core import Message, TurnSummary

PLACEHOLDER = "Ask anything. / lists commands, @ attaches a file, ! runs a command"
BARS_HEIGHT = 8
"""The least height for the header and footer."""

MOUSE_ON = "\x1b[?1000h\x1b[?1002h\x1b[?1006h"
MOUSE_OFF = "\x1b[?1006l\x1b[?1002l\x1b[?1000l"
# The other screen, no cursor, no wrapping, marked pastes, and Kitty's unambiguous keys.
ENTER = f"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h\x1b[>1u{MOUSE_ON}"
LEAVE = f"{MOUSE_OFF}\x1b[<u\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?1049l\x1b[?25h"

_CARET = Segment(" ", Style(reverse=True))
# Textual draws dim text this far from the background towards the text's own colour.
_DIMMING = 0.66


class DashboardLook:
    """`theme` is the setting of that name."""

    encoding = "utf-8"
    fills_screen = True

    def __init__(self, theme: str) -> None:
        colours = colours_for(theme)
        self._theme = MONO
        self._page = Style()
        self._header = Style()
        self._rule = MONO.muted
        if "NO_COLOR" not in os.environ:
            self._theme = colours.lines
            self._page = Style(color=colours.text, bgcolor=colours.background)
            self._header = Style(color=colours.text, bgcolor=colours.surface)
            self._rule = _dimmed(str(colours.lines.muted), colours.background)
        self._conversation: list[Line] = []
        self._drawn: list[Line] = []

    def enter(self) -> str:
        return ENTER

    def leave(self) -> str:
        return LEAVE

    def draw(self, draft: EarlyDraft) -> str:
        """Only the rows that have changed are written."""
        width, height = terminal_size()
        rows = self._rows(draft, max(width - 2, 1), height)
        parts = []
        for y, row in enumerate(rows):
            if self._drawn[y : y + 1] != [row]:
                parts.append(f"\x1b[{y + 1};1H{to_ansi([row], _colour_system())[:-1]}")
        self._drawn = rows
        return "".join(parts)

    def lay_out(self, messages: "Sequence[Message]", summaries: "Sequence[TurnSummary]") -> None:
        from generalist.tui._transcript.layout import RowLayout
        from generalist.tui._transcript.log import TranscriptLog

        width, height = terminal_size()
        log = TranscriptLog()
        log.thinking = "off"  # The setting has not been read yet.
        log.reopen(messages, summaries)
        layout = RowLayout(log)
        layout.width = max(width - 3, 1)
        layout.theme = self._theme
        self._conversation = [line for _, line in islice(layout.backwards(), height)][::-1]

    def _rows(self, draft: EarlyDraft, width: int, height: int) -> list[Line]:
        header = [[Segment(draft.status, self._theme.muted)]]
        rule = [Segment("─" * width, self._rule)]
        bottom = [rule, *self._prompt(draft, width, height), rule, []]
        if height < BARS_HEIGHT:
            header = []
            bottom = bottom[:-2]
        gap = height - len(header) - len(bottom)
        rows = [_padded(line, width, self._header) for line in header]
        shown = self._conversation[-gap:] if gap > 0 else []
        rows += [_padded(line, width, self._page) for line in shown]
        rows += [_padded([], width, self._page)] * (gap - len(shown))
        rows += [_padded(line, width, self._page) for line in bottom]
        return rows[-height:]

    def _prompt(self, draft: EarlyDraft, width: int, height: int) -> list[Line]:
        texts = draft.rows(width - len(POINTER) - 1, height // 3)
        lines = [[Segment("  "), Segment(text)] for text in texts]
        lines[0][0] = Segment(POINTER, self._theme.accent + BOLD)
        lines[-1].append(_CARET)
        if not draft.text:
            lines[-1].append(Segment(PLACEHOLDER, self._theme.muted))
        return lines


def _padded(line: Line, width: int, base: Style) -> Line:
    whole = Segment.adjust_line_length([Segment(" "), *fit(line, width)], width + 2)
    return list(Segment.apply_style(whole, base))


def _dimmed(colour: str, background: str) -> Style:
    ends = [Color.parse(each).get_truecolor() for each in (background, colour)]
    return Style(color=Color.from_triplet(blend_rgb(ends[0], ends[1], _DIMMING)))


def _colour_system() -> ColourSystem:
    """As rich's console chooses it, which is slow to import."""
    if os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return "truecolor"
    return "256" if os.environ.get("TERM", "").endswith(("-256color", "-kitty")) else "standard"
