"""F2: change what is waiting to be sent."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from rich.segment import Segment
from textual import events

from generalist.core import ConversationOpened, Event, QueueChanged, QueueItem, Session
from generalist.core._internal import one_line
from generalist.render import Line
from generalist.tui._dialogs.chooser import Chooser
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.rows import padded, paragraph, rule
from generalist.tui._dialogs.text import TextDialog

_EMPTY = "Nothing is queued. During a turn, Enter queues a steer and Tab a follow-up."
_GONE = "That message has already left the queue."
_MOVES = {"shift+up": -1, "ctrl+up": -1, "K": -1, "shift+down": 1, "ctrl+down": 1, "J": 1}
_LEAST_ROWS = 3


class QueueDialog(Dialog[str]):
    """Gives the text of a restored item. `can_restore` says whether the draft is free for one."""

    def __init__(self, session: Session, can_restore: Callable[[], bool]) -> None:
        super().__init__("Queue")
        self._queue = session.queue
        self._can_restore = can_restore
        self._list = Chooser(self._describe, session.queue.items)
        self._editing = ExitStack()
        self._tallest = _LEAST_ROWS

    def feed(self, event: Event) -> None:
        if isinstance(event, QueueChanged | ConversationOpened):
            self._catch_up()
            self.redraw()

    def on_unmount(self) -> None:
        self._editing.close()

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
        if self._queue.paused:
            actions.insert(0, ("g", "go on"))
        return [*(actions if self._list.items else ()), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "f2":
            self.finish(None)
        elif not self._list.press(event.key) and (item := self._list.chosen):
            if self._queue.get(item.id):
                self._act(event.key, item)
            else:
                self.remark = _GONE
            self._catch_up()

    def wheeled(self, step: int) -> None:
        self._list.move(step)

    def clicked(self, index: int) -> None:
        self._list.choose(index)

    def _describe(self, item: QueueItem, width: int) -> Line:
        steers = item.mode == "steer"
        theme = self.palette
        mode = "steer      " if steers else "follow-up  "
        if item in self._queue.paused:
            mode = "paused     "
        text = one_line(item.text, width)
        return [Segment(mode, theme.accent if steers else theme.muted), Segment(text)]

    def _catch_up(self) -> None:
        chosen = self._list.chosen
        items = self._queue.items
        places = (place for place, item in enumerate(items) if chosen and item.id == chosen.id)
        self._list.show(items, next(places, self._list.index))

    def _act(self, key: str, item: QueueItem) -> None:
        match key:
            case "e" | "enter":
                self._editing.enter_context(self._queue.editing(item.id))
                editor = TextDialog("Edit the queued message", item.text, is_line=True)
                self.app.push_screen(editor, partial(self._save, item))
            case "d" | "delete":
                self._queue.delete(item.id)
            case "g" if self._queue.paused:
                self._queue.resume()
                self.finish(None)
            case "s":
                self._queue.switch(item.id)
                if self._queue.get(item.id) == item:
                    self.remark = "A command is always a follow-up."
            case "r" if self._can_restore():
                self.finish(self._queue.restore(item.id))
            case "r":
                self.remark = "Not restored: send or clear your draft first."
            case _ if key in _MOVES:
                self._queue.move(item.id, self._list.index + _MOVES[key])

    def _save(self, item: QueueItem, text: str | None) -> None:
        with self._editing:
            if text is not None and not self._queue.edit(item.id, text):
                self.remark = _GONE
                if text != item.text and self._can_restore():
                    self.finish(text)
        self._catch_up()
        self.redraw()
