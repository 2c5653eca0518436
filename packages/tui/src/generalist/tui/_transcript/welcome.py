"""What an empty transcript shows."""

from rich.segment import Segment
from rich.style import Style

from generalist.render import Block, Line, Theme

_TITLE = "What shall we work on?"
_HINTS = (
    ("/", "lists the commands"),
    ("@", "attaches a file"),
    ("F1", "shows every key"),
)


class Welcome(Block):
    def lines(self, width: int, theme: Theme) -> list[Line]:
        lines: list[Line] = [[Segment(f"  {_TITLE}", Style(bold=True))], []]
        for key, hint in _HINTS:
            lines.append([Segment(f"  {key:<4}", theme.accent), Segment(hint, theme.muted)])
        return lines if width >= max(map(Segment.get_line_length, lines)) else []
