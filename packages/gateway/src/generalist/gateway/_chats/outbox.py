"""One channel's outgoing messages. Each waits on disk until the platform has taken it."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator

from generalist.core import sanitise
from generalist.core._internal import well_formed
from generalist.gateway._channels.channel import Channel, Undeliverable
from generalist.gateway._chats.retries import Backoff, ChatTasks, describe
from generalist.gateway._chats.senders import Senders
from generalist.gateway._chats.store import ChatStore, Statement

_SEND_SECONDS = 120
_GIVE_UP_SECONDS = 3 * 86_400


class ChatOutbox:
    """Sends one channel's messages, and keeps trying for three days.

    A message is stored before it is sent, so it outlasts a restart. Each chat's messages go in
    order, and no chat waits for another.
    """

    def __init__(
        self,
        name: str,
        channel: Channel,
        store: ChatStore,
        senders: Senders,
        log: Callable[[str], None],
    ) -> None:
        self._name = name
        self._channel = channel
        self._store = store
        self._log = log
        self.senders = senders
        self._tasks = ChatTasks(self._deliver, log)

    async def resume(self) -> None:
        """Begin to send what an earlier run left."""
        waiting = "SELECT DISTINCT chat FROM outbox WHERE channel = ?"
        for row in await self._store.run((waiting, self._name)):
            self._tasks.wake(row["chat"])

    async def send(self, chat: str, text: str, *also: Statement) -> None:
        """Store `text`, if there is any, and run the statements `also` in the same transaction."""
        parts = split(sanitise(well_formed(text)), self._channel.limit, self._channel.size)
        insert = "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)"
        rows = [(insert, self._name, chat, _new_id(), part, time.time()) for part in parts]
        if rows or also:
            await self._store.run(*rows, *also)
            self._tasks.wake(chat)

    async def aclose(self) -> None:
        await self._tasks.aclose()

    async def _deliver(self, chat: str) -> None:
        first = "SELECT * FROM outbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        while rows := await self._store.run((first, self._name, chat)):
            [row] = rows
            await self._send_with_retries(
                chat, row["text"], row["id"], row["made"] + _GIVE_UP_SECONDS
            )
            await self._store.run(("DELETE FROM outbox WHERE number = ?", row["number"]))

    async def _send_with_retries(self, chat: str, text: str, id: str, deadline: float) -> None:
        backoff = Backoff()
        while True:
            if await self.senders.is_closed(chat):
                self._log(f"A message to {chat} is dropped, as nobody there is let in.")
                return
            try:
                await asyncio.wait_for(self._channel.send(chat, text, id), _SEND_SECONDS)
                return
            except Exception as error:
                if isinstance(error, Undeliverable) or time.time() > deadline:
                    self._log(f"A message to {chat} is given up. {describe(error)}")
                    return
                await backoff.after(error, lambda why: self._log(f"Cannot send to {chat}. {why}"))


def _new_id() -> str:
    return f"msg_{os.urandom(12).hex()}"


def split(text: str, limit: int, size: Callable[[str], int]) -> Iterator[str]:
    """Cut `text` into messages whose `size` is within `limit`. Only blank space is left out."""
    start = 0
    while start < len(text):
        part = text[start : start + limit]
        while (measured := size(part)) > limit:
            part = part[: len(part) * limit // measured]
        if start + len(part) < len(text):
            part = _up_to_a_break(part)
        start += len(part)
        if part.strip():
            yield part.rstrip("\n")


def _up_to_a_break(part: str) -> str:
    """End it after a paragraph, a line or a word, if its second half has such a place."""
    for gap in ("\n\n", "\n", " "):
        end = part.rfind(gap, len(part) // 2) + len(gap)
        if end > 2:
            return part[:end]
    return part
