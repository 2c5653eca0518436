"""What the agent is doing at this moment."""

import math
import time
from collections import deque

from rich.segment import Segment

from generalist import core
from generalist.core import Event
from generalist.core._internal import one_line
from generalist.render import Line, MarkdownStream, Theme, fit
from generalist.repl import _look

TICK = 0.125

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_THOUGHT_ROWS = 3


class Activity:
    def __init__(self, theme: Theme, stop_key: str) -> None:
        self.busy = False
        self._theme = theme
        self._stop_key = stop_key
        self._doing = "Working"
        self._since = 0.0
        self._retry_at = 0.0
        self._calls: set[str] = set()
        self._thought: MarkdownStream | None = None
        self._thought_rows: deque[Line] = deque(maxlen=_THOUGHT_ROWS)

    def feed(self, event: Event) -> None:
        if isinstance(event, core.ToolFinished):
            self._calls.discard(event.call.id)
        elif isinstance(event, core.ReasoningDelta):
            if self._thought is None:
                self._thought = MarkdownStream(_look.size().columns, self._theme, reasoning=True)
            self._thought.feed(event.text)
            self._doing = "Thinking"
        elif not self._calls and (doing := _doing(event)):  # in a call, a request is a subagent's
            self._doing = doing
            self._thought = None
            self._thought_rows.clear()
        if isinstance(event, core.ToolStarted) and event.parent_id is None:
            self._calls.add(event.call.id)
        if isinstance(event, core.Retrying):
            self._retry_at = time.monotonic() + event.delay
        if isinstance(event, core.BusyChanged):
            self.busy = event.busy
            self._since = time.monotonic()

    def lines(self, width: int) -> list[Line]:
        if not self.busy:
            return []
        elapsed = time.monotonic() - self._since
        minutes, seconds = divmod(int(elapsed), 60)
        clock = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
        doing = self._doing
        if doing.startswith("Retry"):
            doing += f" in {max(math.ceil(self._retry_at - time.monotonic()), 0)}s"
        row = [
            Segment(f"{_SPINNER[int(elapsed / TICK) % len(_SPINNER)]} ", self._theme.accent),
            Segment(doing),
            Segment(f" · {clock} · {self._stop_key} interrupts", self._theme.muted),
        ]
        return [*self._thinking(width), fit(row, width)]

    def _thinking(self, width: int) -> list[Line]:
        if self._thought is None:
            return []
        self._thought.resize(width)
        self._thought_rows += self._thought.take()
        return [*self._thought_rows, *self._thought.tail()][-_THOUGHT_ROWS:]


def _doing(event: Event) -> str:
    match event:
        case core.TextDelta():
            return "Answering"
        case core.RequestStarted():
            return "Thinking"
        case core.Progress():
            return "Thinking" if event.is_over else str(event)
        case core.CallBegun(name):
            return f"Writing a call to {one_line(name, 40)}"
        case core.ToolStarted():
            return "Running"
        case core.Retrying(_, attempt, attempts, _):
            return f"Retry {attempt} of {attempts}"
        case core.CompactionStarted():
            return "Compacting"
        case core.BusyChanged() | core.CompactionEnded() | core.TurnEnded():
            return "Working"
    return ""
