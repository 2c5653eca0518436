"""Input that waits its turn."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import dropwhile, takewhile

from generalist.core._events import EventListener, Notice
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import QueueEntry, QueueItem, QueueMode, QueueMoved, Unqueued
from generalist.core._protocol.events import DraftRestored, QueueChanged
from generalist.core._protocol.lines import kind_of

# These start no work, and the user's next prompt must not overtake a stricter policy.
_SETTINGS = ("/policy", "/permissions", "/model")
_WAYS_ON = "/queue resume runs it, /queue clear drops it, and /queue lists it"
_HANDED_BACK = Notice("The work ahead of a !command did not finish, so it was not run.", "warning")


class Queue:
    """Steers enter a running turn together. Follow-ups start one at a time, once it has ended.

    An id stays with its item. Each change returns false if the item has already left the queue.

    Items that were behind work that did not finish are paused, and newer input passes them. They
    go on only by `resume`. That a later prompt was answered says nothing: it may have been "stop".
    """

    def __init__(
        self,
        conversation: Callable[[], Conversation],
        clean: Callable[[str], str],
        emit: EventListener,
        on_release: Callable[[], None],
    ) -> None:
        self._conversation = conversation
        self._clean = clean
        self._emit = emit
        self._on_release = on_release
        self._held: dict[object, int] = {}
        """For each client that is editing an item, the id of that item."""
        self._paused: set[int] = set()

    @property
    def items(self) -> tuple[QueueItem, ...]:
        return self._conversation().queue

    @property
    def paused(self) -> tuple[QueueItem, ...]:
        """The items that wait for the user."""
        return tuple(item for item in self.items if item.id in self._paused)

    @property
    def unpaused(self) -> tuple[QueueItem, ...]:
        return tuple(item for item in self.items if item.id not in self._paused)

    @property
    def ready(self) -> tuple[QueueItem, ...]:
        """The items that may be delivered: those ahead of any that is being edited."""
        return tuple(takewhile(lambda item: item.id not in self._held.values(), self.unpaused))

    @contextmanager
    def editing(self, item_id: int) -> Iterator[None]:
        """Keep an item, and those behind it, from being delivered while the user changes it."""
        holder = object()
        self.hold(holder, item_id)
        try:
            yield
        finally:
            self.hold(holder, None)

    @property
    def next_id(self) -> int:
        """The id that the next item will get."""
        return self._conversation().next_queue_id

    def hold(self, client: object, item_id: int | None) -> None:
        """Keep an item, and those behind it, from being delivered. `None` ends the hold."""
        had_hold = self._held.pop(client, None) is not None
        if item_id is not None:
            self._held[client] = item_id
        if had_hold:
            self._on_release()

    def get(self, item_id: int) -> QueueItem | None:
        return next((item for item in self.items if item.id == item_id), None)

    def edit(self, item_id: int, text: str) -> bool:
        """Change the text. Empty text deletes the item."""
        if not text.strip():
            return self.delete(item_id)
        item = self.get(item_id)
        return bool(item and self._put(replace(item, text=self._clean(text))))

    def switch(self, item_id: int) -> bool:
        """Turn a steer into a follow-up, or back. A command is always a follow-up."""
        item = self.get(item_id)
        mode: QueueMode = "follow_up" if item and item.mode == "steer" else "steer"
        return bool(item and self._put(replace(item, mode=mode)))

    def move(self, item_id: int, position: int) -> bool:
        """Put the item at this place, counted from 0."""
        return bool(self.get(item_id) and self._record(QueueMoved(item_id, max(position, 0))))

    def delete(self, item_id: int) -> bool:
        if not self.get(item_id):
            return False
        self._record(Unqueued(item_id))
        if item_id in self._paused:
            self._on_release()  # A goal may have been waiting behind it.
        return True

    def restore(self, item_id: int) -> str | None:
        """Take the item off the queue, and return its text for the composer."""
        item = self.get(item_id)
        return item.text if item and self.delete(item_id) else None

    def add(self, text: str, mode: QueueMode, *, paused: bool = False) -> None:
        """Only queue it. `Session.submit` also sees that it runs."""
        item = QueueItem(self._conversation().next_queue_id, self._clean(text), mode)
        if paused:
            self._paused.add(item.id)
        self._put(item)

    def resume(self, items: Iterable[QueueItem] | None = None) -> None:
        """Let these paused items go on, or else all of them."""
        ids = {item.id for item in (self.paused if items is None else items)}
        self._paused -= ids
        self.announce()
        self._on_release()

    # The rest is for the session's own parts.

    def pause(self) -> None:
        """Have all that is queued wait for the user, because the work ahead did not finish."""
        if items := list(dropwhile(_is_setting, self.unpaused)):
            self._paused.update(item.id for item in items)
            self.announce()
            self.explain_pause()

    def pause_inherited(self) -> None:
        """Pause what the conversation that was just opened had been left with."""
        self._paused = {item.id for item in self.items}

    def take_along(self, items: Iterable[QueueItem]) -> None:
        """Put the items of the conversation that was just left behind those of the new one."""
        paused = self._paused
        self.pause_inherited()
        conversation = self._conversation()
        for item in items:
            new_id = max(item.id, conversation.next_queue_id)
            if item.id in paused:
                self._paused.add(new_id)
            conversation.add(replace(item, id=new_id))

    def announce(self) -> None:
        self._emit(QueueChanged(self.items, frozenset(item.id for item in self.paused)))

    def explain_pause(self) -> None:
        """Say what is paused and what can be done about it. Shell commands are handed back."""
        for item in self.paused:
            # The model can see what went wrong before a follow-up. A shell command cannot.
            if kind_of(item.text) == "shell":
                self._record(Unqueued(item.id))
                self._emit(_HANDED_BACK)
                self._emit(DraftRestored(item.text))
        if count := len(self.paused):
            items = "1 item" if count == 1 else f"{count} items"
            self._emit(Notice(f"The queue is paused, with {items}. {_WAYS_ON}.", "warning"))

    def _put(self, item: QueueItem) -> bool:
        is_prompt = kind_of(item.text) == "prompt"
        return self._record(item if is_prompt else replace(item, mode="follow_up"))

    def _record(self, entry: QueueEntry) -> bool:
        self._conversation().add(entry)
        self.announce()
        return True


def _is_setting(item: QueueItem) -> bool:
    return item.text.lower().split()[0] in _SETTINGS
