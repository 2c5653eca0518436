"""The to-do list, in as little room as there is."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.segment import Segment

from generalist.core import TodoItem
from generalist.core._internal import one_line
from generalist.render._lines import BOLD, Block, Line, fit
from generalist.render._theme import Theme


@dataclass(frozen=True, slots=True)
class TodoBlock(Block):
    """At most `rows` lines, which include the task in hand. An empty list has none."""

    items: Sequence[TodoItem]
    rows: int

    def lines(self, width: int, theme: Theme) -> list[Line]:
        items = self.items
        room = self.rows - 1
        if not items or room < 0:
            return []
        statuses = [item.status for item in items]
        current = next((statuses.index(s) for s in ("doing", "pending") if s in statuses), None)
        count = f" {statuses.count('done')}/{len(items)}"
        title = [Segment("To do", BOLD), Segment(count, theme.muted)]
        if not room:
            task = _task(TodoItem("All done", "done") if current is None else items[current], theme)
            return [fit([*title, Segment("  "), *task], width)]
        first = max(min(len(items) if current is None else current, len(items) - room), 0)
        if len(items) > room:
            title.append(Segment(f" · {len(items) - room} more in /todo", theme.muted))
        tasks = (_task(item, theme) for item in items[first : first + room])
        return [fit(line, width) for line in (title, *tasks)]


def _task(item: TodoItem, theme: Theme) -> Line:
    mark, style = {
        "pending": (Segment("○ ", theme.muted), None),
        "doing": (Segment("▸ ", theme.accent), theme.accent),
        "done": (Segment("✓ ", theme.success), theme.muted),
    }[item.status]
    return [mark, Segment(one_line(item.text, 500), style)]
