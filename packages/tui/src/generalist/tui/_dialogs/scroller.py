"""A window onto more lines than fit."""

from generalist.render import Line
from generalist.tui._dialogs.rows import counted

_WHEEL_ROWS = 3


class Scroller:
    """While it is `following`, it stays at the end as `rows` grow."""

    def __init__(self) -> None:
        self.rows: list[Line] = []
        self.following = False
        self.top = 0
        self._height = 1

    @property
    def out_of_view(self) -> str:
        """How many rows are above and below the window, or nothing if all are in view."""
        sides = {"↑ {} above": self.top, "↓ {} below": self._last_top - self.top}
        return " · ".join(side.format(counted(n, "more line")) for side, n in sides.items() if n)

    def press(self, key: str) -> bool:
        """Returns whether it is a key that scrolls."""
        page = max(self._height - 1, 1)
        whole = len(self.rows)
        steps = {"up": -1, "down": 1, "pageup": -page, "pagedown": page}
        steps |= {"home": -whole, "end": whole}
        if key in steps:
            self._move(steps[key])
        return key in steps

    def wheel(self, step: int) -> None:
        self._move(step * _WHEEL_ROWS)

    def lines(self, height: int) -> list[Line]:
        self._height = max(height, 1)
        self.top = self._last_top if self.following else min(self.top, self._last_top)
        return self.rows[self.top : self.top + self._height]

    @property
    def _last_top(self) -> int:
        return max(len(self.rows) - self._height, 0)

    def _move(self, step: int) -> None:
        self.top = max(min(self.top + step, self._last_top), 0)
        self.following = step > 0 and self.top == self._last_top
