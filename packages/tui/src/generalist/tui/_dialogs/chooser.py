"""A list with one chosen item. Only the rows in view are ever drawn."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from rich.segment import Segment
from rich.style import Style

from generalist.render import Line, Theme, fit
from generalist.tui._dialogs.rows import BOLD

Item = TypeVar("Item")


class Chooser(Generic[Item]):
    """`describe` gives an item's row for a width. An `index` of -1 chooses nothing."""

    def __init__(self, describe: Callable[[Item, int], Line], items: Sequence[Item] = ()) -> None:
        self._describe = describe
        self.items = items
        self.index = 0
        self._top = 0
        self._height = 1

    @property
    def chosen(self) -> Item | None:
        return self.items[self.index] if 0 <= self.index < len(self.items) else None

    @property
    def position(self) -> str:
        return f"{self.index + 1:,} of {len(self.items):,}" if self.items else ""

    def show(self, items: Sequence[Item], index: int = 0) -> None:
        self.items = items
        self.choose(index)

    def choose(self, index: int) -> None:
        self.index = max(min(index, len(self.items) - 1), 0)

    def move(self, step: int) -> None:
        self.choose(self.index + step)

    def press(self, key: str) -> bool:
        """Returns whether it is a key that moves the choice. Tab goes round at the ends."""
        steps = {"up": -1, "down": 1, "pageup": -self._height, "pagedown": self._height}
        if key in steps:
            self.move(steps[key])
        elif key in ("tab", "shift+tab"):
            self.choose((self.index + (1 if key == "tab" else -1)) % max(len(self.items), 1))
        else:
            return False
        return True

    def lines(self, width: int, height: int, theme: Theme, highlight: Style) -> list[Line]:
        self._height = height = max(height, 1)
        top = min(self._top, self.index, len(self.items) - height)
        self._top = top = max(top, self.index - height + 1, 0)
        lines = []
        for index, item in enumerate(self.items[top : top + height], top):
            chosen = index == self.index
            mark = Segment("\u203a " if chosen else "  ", theme.accent + BOLD)
            row = fit([mark, *self._describe(item, max(width - 2, 1))], width)
            base = Style(meta={"item": index}) + (highlight if chosen else None)
            lines.append(list(Segment.apply_style(Segment.adjust_line_length(row, width), base)))
        return lines
