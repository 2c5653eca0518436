"""Progress for a log, or any screen that cannot redraw a line."""

import time

from generalist.core._events import Progress

_FIRST_SECONDS = 2
_LATER_SECONDS = 10


class ProgressLines:
    """Says nothing of a quick step, and a line now and then of a slow one."""

    def __init__(self) -> None:
        self._activity = ""
        self._due = 0.0

    def take(self, progress: Progress) -> str:
        """The line to print now, if any."""
        now = time.monotonic()
        if progress.activity != self._activity or not progress.done:
            self._activity = progress.activity
            self._due = now + _FIRST_SECONDS
        if now < self._due:
            return ""
        self._due = now + _LATER_SECONDS
        return str(progress)
