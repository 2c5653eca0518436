"""A widget that shows ready-made lines, and ways to fit a line to it."""

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from generalist.render import Line, Theme, fit
from generalist.tui._themes import render_theme

_GAP = 2


class Panel(Widget):
    """A widget that shows ready-made lines, and is as tall as they are.

    Only a change in their number lays the screen out again, which keeps keys and streaming cheap.
    """

    DEFAULT_CSS = "Panel { height: 0; padding: 0 1; }"
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._lines: list[Line] = []
        self._unpainted: set[int] = set()

    @property
    def palette(self) -> Theme:
        return render_theme(self.app)

    @property
    def full_width(self) -> int:
        """The room for a line in a panel that spans the screen. It is known before any layout."""
        return max(self.app.size.width - 2, 1)

    @property
    def rows(self) -> int:
        return len(self._lines)

    def show(self, lines: list[Line]) -> None:
        before = self._lines
        self._lines = lines
        if len(lines) != len(before):
            self.styles.height = len(lines)
            self.refresh()
            return
        rows = [y for y, line in enumerate(lines) if line != before[y]]
        if rows:
            self._unpainted.update(rows)
            self.refresh(*(Region(0, y, self.size.width, 1) for y in rows))

    def paint(self) -> str:
        """What draws the rows that changed, for when Textual's next frame is too long to wait."""
        rows = self._unpainted
        self._unpainted = set()
        x, top, width, height = self.region
        if height != len(self._lines) or not self.screen.region.contains_region(self.region):
            return ""
        return "".join(
            f"\x1b[{top + y + 1};{x + 1}H{strip.render(self.app.console)}"
            for y in rows
            for strip in self.render_lines(Region(0, y, width, 1))
            if y < height
        )

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else []
        return Strip(line).adjust_cell_length(self.size.width).apply_style(self.rich_style)


def spread(left: Line, right: Line, width: int) -> Line:
    """One line with an end at each edge. The left gives way first, down to a third of the room."""
    right = fit(right, width - min(Segment.get_line_length(left), width // 3) - _GAP)
    room = width - Segment.get_line_length(right)
    left = fit(left, room - _GAP if right else room)
    return [*left, Segment(" " * (room - Segment.get_line_length(left))), *right]


def rule(width: int, theme: Theme) -> Segment:
    return Segment("─" * width, theme.muted + Style(dim=True))


def dotted(parts: list[Segment], theme: Theme) -> Line:
    """The parts that have any text, with a dot between each two."""
    dot = Segment(" · ", theme.muted)
    return [segment for part in parts if part.text for segment in (dot, part)][1:]
