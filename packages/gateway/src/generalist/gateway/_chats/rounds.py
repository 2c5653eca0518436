"""One task for each chat that has something to do, and none for the rest."""

import asyncio
from collections.abc import Awaitable, Callable

from generalist.gateway._chats.backoff import Backoff


class Rounds:
    """`work` runs after each `wake`, never twice at once for a chat, and again if it fails."""

    def __init__(self, work: Callable[[str], Awaitable[None]], log: Callable[[str], None]) -> None:
        self._work = work
        self._log = log
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()

    def wake(self, chat: str) -> None:
        self._woken.add(chat)
        if chat not in self._tasks:
            self._tasks[chat] = asyncio.create_task(self._run(chat))

    async def stop(self, chat: str) -> None:
        """End this chat's work, and wait until it has cleaned up."""
        self._woken.discard(chat)
        if task := self._tasks.get(chat):
            task.cancel()
            await asyncio.wait([task])
            # A task that is cancelled before its first step never gets to remove itself.
            if self._tasks.get(chat) is task:
                del self._tasks[chat]

    async def aclose(self) -> None:
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, chat: str) -> None:
        backoff = Backoff()
        try:
            while chat in self._woken:
                self._woken.discard(chat)
                try:
                    await self._work(chat)
                except Exception as error:
                    self._woken.add(chat)
                    await backoff.after(error, lambda why: self._log(f"Chat {chat}: {why}"))
        finally:
            del self._tasks[chat]
