"""The single rows around the prompt: the queue, lists to choose from and the status line."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from generalist.core import QueueChanged, Status
from generalist.core._internal import one_line
from generalist.render import Line, Theme, fit

BOLD = Style(bold=True)
POINTER = "\u203a "

_QUEUE_ROWS = 3
_FULL = 0.8
_LEAST_GOAL = 16


def queue_rows(queue: QueueChanged, width: int, theme: Theme) -> list[Line]:
    items = queue.items
    rows = []
    for item in items[:_QUEUE_ROWS]:
        state = "paused" if item.id in queue.paused else item.mode.replace("_", "-")
        label = Segment(f"  {item.id} {state}: ", theme.muted)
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
        mark, style = (POINTER, theme.accent + BOLD) if index == chosen else ("  ", None)
        row = [Segment(mark + (set_cell_size(name, column) if description else name), style)]
        rows.append([*row, Segment(f"  {description}", theme.muted)] if description else row)
    if scrolls:
        rows.append([Segment(f"  {first + 1}-{first + count} of {len(items)}", theme.muted)])
    return [fit(row, width) for row in rows]


def status_row(status: Status, mode: str, width: int, theme: Theme) -> Line:
    """Whatever does not fit is left out, starting with what matters least."""
    share = status.context_tokens / status.context_window
    unguarded = status.policy == "yolo"
    state = "goal paused" if status.goal_paused else "goal"
    remembered = status.remembered_decisions
    context = Segment(f"{share:.0%} context", theme.warning if share >= _FULL else theme.muted)
    policy = Segment(status.policy, theme.warning if unguarded else theme.muted)
    goal = Segment(state if status.goal else "", theme.accent)
    decisions = Segment(f"{remembered} remembered" if remembered else "", theme.muted)
    model = Segment(one_line(status.model, max(width // 3, 12)), theme.muted)
    vi = Segment(mode, theme.accent)
    hint = Segment("" if status.goal else "/help", theme.muted)

    room = width + 1
    kept = list[Segment]()
    for part in (vi, policy, model, context, goal, decisions, hint):
        if part.text and part not in kept and part.cell_length + 3 <= room:
            room -= part.cell_length + 3
            kept.append(part)
    row = [Segment("  ")]
    for part in (vi, model, context, policy, decisions, goal, hint):
        row += [Segment(" · ", theme.muted), part][len(row) == 1 :] if part in kept else []
    if goal in kept and room >= _LEAST_GOAL:
        row.append(Segment(f": {one_line(status.goal, width)}", theme.muted))
    return fit(row, width)
