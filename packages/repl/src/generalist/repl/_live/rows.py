"""The rows around the prompt: what the agent is doing, the queue, lists and the status line."""

from collections import deque
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment

from generalist import core
from generalist.core import Event, SessionState, Status
from generalist.core._internal import one_line
from generalist.render import Line, MarkdownStream, Theme, fit
from generalist.render._internal import (
    BOLD,
    POINTER,
    Activity,
    describe_cost,
    describe_decisions,
    terminal_size,
)
from generalist.repl import _terminal as _terminal

_QUEUE_ROWS = 3
_FULL = 0.8
_LEAST_GOAL = 16


def queue_rows(state: SessionState, width: int, theme: Theme) -> list[Line]:
    items = state.queue
    rows = []
    for item in items[:_QUEUE_ROWS]:
        mode = "paused" if item.id in state.paused else item.mode.replace("_", "-")
        label = Segment(f"  {item.id} {mode}: ", theme.muted)
        rows.append([label, Segment(one_line(item.text, width))])
    if len(items) > _QUEUE_ROWS:
        rows.append([Segment(f"  … {len(items) - _QUEUE_ROWS} more in /queue", theme.muted)])
    return [fit(row, width) for row in rows]


def list_rows(
    items: Sequence[tuple[str, str]], chosen: int | None, width: int, height: int, theme: Theme
) -> list[Line]:
    """Names and descriptions, scrolled so that the chosen one is in view."""
    scrolls = len(items) > height
    count = max(height - 1, 1) if scrolls else len(items)
    first = min(max((chosen or 0) - count // 2, 0), len(items) - count)
    shown = [(one_line(a, width), one_line(b, width)) for a, b in items[first : first + count]]
    column = max((cell_len(name) for name, _ in shown), default=0)
    rows = []
    for index, (name, description) in enumerate(shown, first):
        label = set_cell_size(name, column) if description else name
        if index == chosen:
            row = [Segment(POINTER + label, theme.accent + BOLD)]
        else:
            row = [Segment(f"  {label}")]
        if description:
            row.append(Segment(f"  {description}", theme.muted))
        rows.append(row)
    if scrolls:
        rows.append([Segment(f"  {first + 1}-{first + count} of {len(items)}", theme.muted)])
    return [fit(row, width) for row in rows]


def status_row(status: Status, mode: str, width: int, theme: Theme) -> Line:
    """Whatever does not fit is left out, starting with what matters least."""
    share = status.context_tokens / status.context_window
    unguarded = status.policy == "yolo"
    state = "goal paused" if status.goal_paused else "goal"
    context = Segment(f"{share:.0%} context", theme.warning if share >= _FULL else theme.muted)
    policy = Segment(status.policy, theme.warning if unguarded else theme.muted)
    goal = Segment(state if status.goal else "", theme.accent)
    decisions = Segment(describe_decisions(status), theme.muted)
    model = Segment(one_line(status.model, max(width // 3, 12)), theme.muted)
    cost = Segment(describe_cost(status), theme.muted)
    vi = Segment(mode, theme.accent)
    hint = Segment("" if status.goal else "/help", theme.muted)

    room = width + 1
    kept = list[Segment]()
    for part in (vi, policy, model, context, cost, goal, decisions, hint):
        if part.text and part not in kept and part.cell_length + 3 <= room:
            room -= part.cell_length + 3
            kept.append(part)
    row = [Segment("  ")]
    for part in (vi, model, context, cost, policy, decisions, goal, hint):
        if part in kept:
            if len(row) > 1:
                row.append(Segment(" · ", theme.muted))
            row.append(part)
    if goal in kept and room >= _LEAST_GOAL:
        row.append(Segment(f": {one_line(status.goal, width)}", theme.muted))
    return fit(row, width)


TICK = 0.125

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_REASONING_ROWS = 3


class ActivityRows:
    """A spinner with what the agent is doing, under the last rows of its reasoning."""

    def __init__(self, state: SessionState, theme: Theme, stop_key: str) -> None:
        self._state = state
        self._theme = theme
        self._stop_key = stop_key
        self._activity = Activity(state)
        self._reasoning: MarkdownStream | None = None
        self._reasoning_rows: deque[Line] = deque(maxlen=_REASONING_ROWS)

    def feed(self, event: Event) -> None:
        self._activity.feed(event)
        if isinstance(event, core.ReasoningDelta):
            if self._reasoning is None:
                width = terminal_size().columns
                self._reasoning = MarkdownStream(width, self._theme, reasoning=True)
            self._reasoning.feed(event.text)
        elif self._reasoning and not self._is_reasoning():
            self._reasoning = None
            self._reasoning_rows.clear()

    def lines(self, width: int) -> list[Line]:
        if not self._state.busy:
            return []
        activity = self._activity
        spinner = _SPINNER[int(activity.seconds / TICK) % len(_SPINNER)]
        row = [
            Segment(f"{spinner} ", self._theme.accent),
            Segment(activity.description),
            Segment(f" · {activity.clock} · {self._stop_key} interrupts", self._theme.muted),
        ]
        return [*self._latest_reasoning(width), fit(row, width)]

    def _is_reasoning(self) -> bool:
        return self._state.activity == "thinking" and bool(self._state.reasoning_parts)

    def _latest_reasoning(self, width: int) -> list[Line]:
        if self._reasoning is None:
            return []
        self._reasoning.resize(width)
        self._reasoning_rows += self._reasoning.take()
        return [*self._reasoning_rows, *self._reasoning.tail()][-_REASONING_ROWS:]
