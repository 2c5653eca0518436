"""Input that waits its turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

from generalist.core._events import EventListener
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import QueueEntry, QueueItem, QueueMode, QueueMoved, Unqueued
from generalist.core._session.events import QueueChanged
from generalist.core._session.lines import kind_of


class Queue:
    """Steers enter a running turn together. Follow-ups start one at a time, once it has ended.

    An id stays with its item. Each change returns false if the item has already left the queue.
    """

    def __init__(
        self,
        conversation: Callable[[], Conversation],
        clean: Callable[[str], str],
        emit: EventListener,
        on_release: Callable[[], None],
    ) -> None:
        self._conversation, self._clean, self._emit = conversation, clean, emit
        self._on_release = on_release
        self._held: list[int] = []

    @property
    def items(self) -> tuple[QueueItem, ...]:
        return self._conversation().queue

    @property
    def ready(self) -> tuple[QueueItem, ...]:
        """The items that may be delivered: those ahead of any that is being edited."""
        return tuple(takewhile(lambda item: item.id not in self._held, self.items))

    @contextmanager
    def editing(self, item_id: int) -> Iterator[None]:
        """Keep an item, and those behind it, from being delivered while the user changes it."""
        self._held.append(item_id)
        try:
            yield
        finally:
            self._held.remove(item_id)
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
        return bool(self.get(item_id) and self._record(Unqueued(item_id)))

    def restore(self, item_id: int) -> str | None:
        """Take the item off the queue, and return its text for the composer."""
        item = self.get(item_id)
        return item.text if item and self.delete(item_id) else None

    def add(self, text: str, mode: QueueMode) -> None:
        """Only queue it. `Session.submit` also sees that it runs."""
        self._put(QueueItem(self._conversation().next_queue_id, self._clean(text), mode))

    def _put(self, item: QueueItem) -> bool:
        is_prompt = kind_of(item.text) == "prompt"
        return self._record(item if is_prompt else replace(item, mode="follow_up"))

    def _record(self, entry: QueueEntry) -> bool:
        self._conversation().add(entry)
        self._emit(QueueChanged(self.items))
        return True
