"""Events on their way to front ends. None is shown before what it tells of is on disk."""

import asyncio
from collections import deque
from collections.abc import Callable

from generalist.core._errors import StorageError
from generalist.core._events import Event, EventListener, Notice
from generalist.core._log.conversation import Conversation


class Outbox:
    def __init__(self, conversation: Callable[[], Conversation], deliver: EventListener) -> None:
        self._deliver = deliver
        self._conversation = conversation
        self._held: deque[Event] = deque()
        self._releasing: asyncio.Task[None] | None = None
        self._failing = False

    def emit(self, event: Event) -> None:
        journal = self._conversation().journal
        if self._releasing or (journal and journal.behind):
            self._held.append(event)
            self._releasing = self._releasing or asyncio.create_task(self._release())
        else:
            self._deliver(event)

    async def drain(self) -> None:
        while self._releasing:
            await asyncio.shield(self._releasing)

    async def _release(self) -> None:
        try:
            while covered := len(self._held):
                await self._save()
                for _ in range(covered):
                    self._deliver(self._held.popleft())
        finally:
            self._releasing = None

    async def _save(self) -> None:
        try:
            await self._conversation().saved()
        except StorageError as error:
            if not self._failing:
                self._deliver(Notice(f"What follows is not saved yet. {error}", "error"))
            self._failing = True
        else:
            if self._failing:
                self._deliver(Notice("Everything has now been saved."))
            self._failing = False
