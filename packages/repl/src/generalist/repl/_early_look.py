"""The live prompt as it looks before prompt-toolkit has loaded."""

import sys

from rich.cells import cell_len
from rich.segment import Segment

from generalist.render import fit, to_ansi
from generalist.render._internal import BOLD, POINTER, EarlyDraft, terminal_size
from generalist.repl._terminal import ERASE_DOWN, MODES_OFF, MODES_ON, theme


class LineLook:
    """An empty row, the prompt and the status, from the row that the cursor was in."""

    fills_screen = False

    def __init__(self) -> None:
        self.encoding = sys.stdin.encoding
        self._rows_above_cursor = 0

    def enter(self) -> str:
        return MODES_ON

    def leave(self) -> str:
        return self.erase() + MODES_OFF

    def erase(self) -> str:
        up = "\x1b[A" * self._rows_above_cursor
        self._rows_above_cursor = 0
        return up + ERASE_DOWN

    def draw(self, draft: EarlyDraft) -> str:
        width, height = terminal_size()
        texts = draft.rows(width - len(POINTER) - 1, height // 3)
        prompt = [[Segment("  "), Segment(text)] for text in texts]
        prompt[0][0] = Segment(POINTER, theme().accent + BOLD)
        status = fit([Segment(f"  {draft.status}", theme().muted)], width - 1)
        rows = to_ansi([[], *prompt, status], "standard")[:-1].replace("\n", "\r\n")
        erasing = self.erase()
        self._rows_above_cursor = len(prompt)
        return f"{erasing}{rows}\x1b[A\r\x1b[{len(POINTER) + cell_len(texts[-1])}C"
