"""The live prompt as it looks before prompt-toolkit has loaded."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.segment import Segment

from generalist.render import Line, fit, to_ansi
from generalist.render._internal import BOLD, POINTER, EarlyDraft, terminal_size
from generalist.repl._terminal import ERASE_DOWN, MODES_OFF, MODES_ON, theme

if TYPE_CHECKING:
    from generalist.core import Message, TurnSummary


class LineLook:
    """An empty row, the prompt and the status, from the row that the cursor was in."""

    fills_screen = False

    def __init__(self) -> None:
        self.encoding = sys.stdin.encoding
        self._conversation: list[Line] = []
        self._rows_above_cursor = 0

    def enter(self) -> str:
        return MODES_ON

    def leave(self) -> str:
        return self.erase() + MODES_OFF

    def erase(self) -> str:
        up = "\x1b[A" * self._rows_above_cursor
        self._rows_above_cursor = 0
        return up + ERASE_DOWN

    def lay_out(self, messages: "Sequence[Message]", summaries: "Sequence[TurnSummary]") -> None:
        from generalist.render import transcript

        width, height = terminal_size()
        blocks = transcript(messages, summaries=summaries)
        lines: list[Line] = []
        while blocks and len(lines) < height:
            lines[:0] = [[], *blocks.pop().lines(width, theme())]
        self._conversation = lines

    def draw(self, draft: EarlyDraft) -> str:
        width, height = terminal_size()
        texts = draft.rows(width - len(POINTER) - 1, height // 3)
        prompt = [[Segment("  "), Segment(text)] for text in texts]
        prompt[0][0] = Segment(POINTER, theme().accent + BOLD)
        status = fit([Segment(f"  {draft.status}", theme().muted)], width - 1)
        # A row that has scrolled away could not be erased.
        room = height - len(prompt) - 2
        above = [fit(line, width) for line in self._conversation[-room:]] if room > 0 else []
        rows = to_ansi([*above, [], *prompt, status], "standard")[:-1].replace("\n", "\r\n")
        erasing = self.erase()
        self._rows_above_cursor = len(above) + len(prompt)
        return f"{erasing}{rows}\x1b[A\r\x1b[{len(POINTER) + cell_len(texts[-1])}C"
