"""F2: change what is waiting to be sent."""

from collections.abc import Callable, Sequence
from functools import partial

from rich.segment import Segment
from textual import events

from generalist import core
from generalist.core import Connection, Event, QueueChanged, QueueItem
from generalist.core._internal import kind_of, one_line
from generalist.render import Line
from generalist.tui._dialogs.controls import ChoiceList
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.rows import padded, paragraph, rule
from generalist.tui._dialogs.text import TextDialog

_EMPTY = "Nothing is queued. During a turn, Enter queues a steer and Tab a follow-up."
_GONE = "That message has already left the queue."
_MOVES = {"shift+up": -1, "ctrl+up": -1, "K": -1, "shift+down": 1, "ctrl+down": 1, "J": 1}
_LEAST_ROWS = 3


class QueueDialog(Dialog[None]):
    """Lists the queue, and sends an intent for each change.

    The session announces a change only once it is on disk. So the list is changed here too, and a
    quick second key acts on what the user expects. `can_restore` says whether the draft is free to
    take an item back.
    """

    def __init__(self, connection: Connection, can_restore: Callable[[], bool]) -> None:
        super().__init__("Queue")
        self._connection = connection
        self._state = connection.state
        self._can_restore = can_restore
        self._list = ChoiceList(self._describe, self._state.queue)
        self._tallest = _LEAST_ROWS

    def feed(self, event: Event) -> None:
        if isinstance(event, QueueChanged):
            self._show(event.items)
            self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        self._tallest = max(self._tallest, len(self._list.items))
        theme = self.palette
        room = min(height - 1, self._tallest)
        rows = self._list.lines(width, room, theme, self.highlight)
        rows = rows or paragraph(_EMPTY, width, theme.muted)
        return [*padded(rows, room), rule(width, theme, self._list.position)]

    def hints(self) -> Hints:
        actions = [("e", "edit"), ("d", "delete"), ("s", "mode"), ("r", "restore")]
        actions.append(("Shift+↑↓", "reorder"))
        if self._state.paused:
            actions.insert(0, ("g", "go on"))
        return [*(actions if self._list.items else ()), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "f2":
            self.finish(None)
        elif not self._list.press(event.key) and self._list.chosen:
            self._act(event.key, self._list.chosen)

    def wheeled(self, step: int) -> None:
        self._list.move(step)

    def clicked(self, index: int) -> None:
        self._list.choose(index)

    def _describe(self, item: QueueItem, width: int) -> Line:
        steers = item.mode == "steer"
        theme = self.palette
        mode = "steer      " if steers else "follow-up  "
        if item.id in self._state.paused:
            mode = "paused     "
        text = one_line(item.text, width)
        return [Segment(mode, theme.accent if steers else theme.muted), Segment(text)]

    def _show(self, items: Sequence[QueueItem]) -> None:
        """The choice follows its item, or stays where it is if that has gone."""
        chosen = self._list.chosen
        ids = [item.id for item in items]
        index = ids.index(chosen.id) if chosen and chosen.id in ids else self._list.index
        self._list.show(items, index)

    def _act(self, key: str, item: QueueItem) -> None:
        send = self._connection.send
        others = [other for other in self._list.items if other.id != item.id]
        match key:
            case "e" | "enter":
                send(core.HoldQueue(item.id))
                editor = TextDialog("Edit the queued message", item.text, is_line=True)
                self.app.push_screen(editor, partial(self._save, item))
            case "d" | "delete":
                self._show(others)
                send(core.DeleteQueued(item.id))
            case "g" if self._state.paused:
                send(core.ResumeQueue())
                self.finish(None)
            case "s" if kind_of(item.text) == "prompt":
                send(core.SwitchQueued(item.id))
            case "s":
                self.remark = "A command is always a follow-up."
            case "r" if self._can_restore():
                send(core.RestoreQueued(item.id))
                self.finish(None)
            case "r":
                self.remark = "Not restored: send or clear your draft first."
            case _ if key in _MOVES:
                position = max(self._list.index + _MOVES[key], 0)
                self._show([*others[:position], item, *others[position:]])
                send(core.MoveQueued(item.id, position))

    def _save(self, item: QueueItem, text: str | None) -> None:
        if text is not None and text != item.text:
            self._connection.send(core.EditQueued(item.id, text))
        self._connection.send(core.HoldQueue(None))
        is_gone = all(queued.id != item.id for queued in self._state.queue)
        if is_gone and text:
            self.remark = _GONE
        self.redraw()
