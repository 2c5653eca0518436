"""The commands and paths that could complete what is being typed."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment

from generalist.core import Completion
from generalist.core._internal import one_line
from generalist.tui._panels.panel import BOLD, Panel, spread

_MOST_ROWS = 8


class Menu(Panel):
    items: Sequence[Completion] = ()
    _index: int | None = None

    @property
    def chosen(self) -> Completion | None:
        return None if self._index is None else self.items[self._index]

    def offer(self, items: Sequence[Completion]) -> None:
        self.items = items
        self._index = None
        self.draw()

    def move(self, step: int) -> None:
        start = min(-step, 0) if self._index is None else self._index
        self._index = (start + step) % len(self.items)
        self.draw()

    def draw(self) -> None:
        theme = self.look
        width = self.full_width
        height = max(min(_MOST_ROWS, self.app.size.height // 2), 1)
        first = max(min((self._index or 0) - height // 2, len(self.items) - height), 0)
        names = [one_line(item.text, width) for item in self.items[first : first + height]]
        column = min(max(map(cell_len, names), default=0), width // 2)
        lines = []
        for index, name in enumerate(names, first):
            chosen = index == self._index
            gap = " " * max(column - cell_len(name), 0)
            about = one_line(self.items[index].description, width)
            left = [
                Segment(f"▸ {name}", theme.accent + BOLD) if chosen else Segment(f"  {name}"),
                Segment(f"{gap}  {about}", None if chosen else theme.muted),
            ]
            more = len(self.items) - index - 1 if index == first + height - 1 else 0
            lines.append(spread(left, [Segment(f"{more} more", theme.muted)] * bool(more), width))
        self.show(lines)
