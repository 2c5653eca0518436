"""One channel's outgoing messages. Each waits on disk until the platform has taken it."""

import asyncio
import os
import time
from collections.abc import Callable

from generalist.core import sanitise
from generalist.core._internal import well_formed
from generalist.gateway._channels.channel import Channel, Undeliverable
from generalist.gateway._chats.backoff import Backoff, describe
from generalist.gateway._chats.members import Members
from generalist.gateway._chats.rounds import Rounds
from generalist.gateway._chats.splitting import split
from generalist.gateway._chats.store import Statement, Store

_SEND_SECONDS = 120
_GIVE_UP_SECONDS = 3 * 86_400


class Post:
    """Each chat's messages go in order, and no chat waits for another."""

    def __init__(
        self,
        name: str,
        channel: Channel,
        store: Store,
        members: Members,
        log: Callable[[str], None],
    ) -> None:
        self._name = name
        self._channel = channel
        self._store = store
        self._log = log
        self.members = members
        self._rounds = Rounds(self._deliver, log)

    async def resume(self) -> None:
        waiting = "SELECT DISTINCT chat FROM outbox WHERE channel = ?"
        for row in await self._store.run((waiting, self._name)):
            self._rounds.wake(row["chat"])

    async def send(self, chat: str, text: str, *also: Statement) -> None:
        """`also` is stored with it, or neither is."""
        parts = split(sanitise(well_formed(text)), self._channel.limit, self._channel.size)
        insert = "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)"
        rows = [(insert, self._name, chat, _new_id(), part, time.time()) for part in parts]
        if rows or also:
            await self._store.run(*rows, *also)
            self._rounds.wake(chat)

    async def aclose(self) -> None:
        await self._rounds.aclose()

    async def _deliver(self, chat: str) -> None:
        first = "SELECT * FROM outbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        while rows := await self._store.run((first, self._name, chat)):
            [row] = rows
            await self._attempt(chat, row["text"], row["id"], row["made"] + _GIVE_UP_SECONDS)
            await self._store.run(("DELETE FROM outbox WHERE number = ?", row["number"]))

    async def _attempt(self, chat: str, text: str, id: str, deadline: float) -> None:
        backoff = Backoff()
        while True:
            if await self.members.is_closed(chat):
                return self._log(f"A message to {chat} is dropped, as nobody there is let in.")
            try:
                return await asyncio.wait_for(self._channel.send(chat, text, id), _SEND_SECONDS)
            except Exception as error:
                if isinstance(error, Undeliverable) or time.time() > deadline:
                    return self._log(f"A message to {chat} is given up. {describe(error)}")
                await backoff.after(error, lambda why: self._log(f"Cannot send to {chat}. {why}"))


def _new_id() -> str:
    return f"msg_{os.urandom(12).hex()}"
