"""Progress in bytes, at a pace that a screen can follow."""

import time

from generalist.core import Progress
from generalist.inference_mlx._contracts import Report

INTERVAL = 0.1


class Meter:
    """Reports a job's start and its end, and between them at most once an `INTERVAL`."""

    def __init__(self, report: Report, activity: str, total: int) -> None:
        self._report = report
        self._activity = activity
        self._total = total
        self._done = 0
        self._due = 0.0
        self.advance(0)

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() >= self._due or (size and self._done == self._total):
            self._due = time.monotonic() + INTERVAL
            self._report(Progress(self._activity, self._done, self._total))
