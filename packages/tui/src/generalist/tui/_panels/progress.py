"""The status line: what the agent is doing, and the latest thing that the screen has to say."""

import math
import time

from rich.segment import Segment

from generalist import core
from generalist.core import Event
from generalist.core._internal import one_line
from generalist.render import Line, Theme, fit
from generalist.tui._panels.panel import rule

_REMARK_SECONDS = 6
_PAUSED = "Scrolled back. Shift+End follows."


class Progress:
    def __init__(self) -> None:
        self.busy = False
        self._doing = ""
        self._decision = ""
        self._remark = ""
        self._since = 0.0
        self._retry_at = 0.0
        self._remark_until = 0.0
        self._asking = False
        self.calls: set[str] = set()
        """The model's own calls that are running. A request made meanwhile is a subagent's."""

    @property
    def changes_in(self) -> float | None:
        """The seconds until the line changes by itself. At rest it never does."""
        now = time.monotonic()
        if self.busy and not self._asking:
            return 1 - (now - self._since) % 1
        return self._remark_until - now if self._remark_until > now else None

    def say(self, remark: str) -> None:
        self._remark = remark
        self._remark_until = time.monotonic() + _REMARK_SECONDS * bool(remark)

    def feed(self, event: Event) -> None:
        if not self.calls or isinstance(event, core.ToolStarted):
            self._doing = _doing(event) or self._doing
        match event:
            case core.ToolStarted(call, None):
                self.calls.add(call.id)
            case core.ToolFinished(call, _, None):
                self.calls.discard(call.id)
            case core.BusyChanged(busy):
                self.busy = busy
                self._since = time.monotonic()
            case core.TurnStarted():
                self._decision = ""
            case core.Retrying(delay=delay):
                self._retry_at = time.monotonic() + delay
            case core.PermissionDecided(_, tool, allowed, "remembered"):
                verb = "allowed" if allowed else "denied"
                self._decision = f"{one_line(tool, 30)} {verb}, as remembered"
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                self._asking = True
            case core.QuestionClosed():
                self._asking = False

    def line(self, remembered: int, following: bool, width: int, theme: Theme) -> Line:
        left = fit(self._state(theme), width)
        standing = self._decision or (f"{remembered} remembered" if remembered else "")
        note = Segment(f" {standing}" * bool(standing), theme.muted)
        if time.monotonic() < self._remark_until:
            note = Segment(f" {one_line(self._remark, width)}", theme.accent)
            if note.cell_length + Segment.get_line_length(left) >= width:
                left = left[:1]
        elif not following:
            note = Segment(f" {_PAUSED}", theme.warning)
        right = fit([note], width - Segment.get_line_length(left))
        return [*left, rule(width - Segment.get_line_length([*left, *right]), theme), *right]

    def _state(self, theme: Theme) -> Line:
        if self._asking:
            return [Segment("● ", theme.warning), Segment("Waiting for your answer ")]
        if not self.busy:
            return []
        now = time.monotonic()
        doing = self._doing
        if doing.startswith("Retry"):
            doing += f" in {max(math.ceil(self._retry_at - now), 0)}s"
        minutes, seconds = divmod(int(now - self._since), 60)
        clock = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
        return [Segment("● ", theme.accent), Segment(doing), Segment(f" · {clock} ", theme.muted)]


def _doing(event: Event) -> str:
    match event:
        case core.TextDelta():
            return "Answering"
        case core.RequestStarted() | core.ReasoningDelta():
            return "Thinking"
        case core.Progress():
            return "Thinking" if event.is_over else str(event)
        case core.CallBegun(name):
            return f"Writing a call to {one_line(name, 30)}"
        case core.ToolStarted(call, None):
            return f"Running {one_line(call.name, 30)}"
        case core.Retrying(_, attempt, attempts, _):
            return f"Retry {attempt} of {attempts}"
        case core.CompactionStarted():
            return "Compacting"
        case core.BusyChanged() | core.CompactionEnded() | core.TurnEnded():
            return "Working"
    return ""
