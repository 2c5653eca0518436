"""One channel's outgoing messages. Each waits on disk until the platform has taken it."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from generalist.core import sanitise
from generalist.core._internal import one_line, well_formed
from generalist.gateway._channels.channel import Channel, LateFailure, Outgoing, Undeliverable
from generalist.gateway._chats.retries import Backoff, ChatTasks, describe
from generalist.gateway._chats.senders import Senders
from generalist.gateway._chats.store import ChatStore, Statement
from generalist.gateway._chats.undelivered import NOTICE_PREFIX, Undelivered

_SEND_SECONDS = 120
_GIVE_UP_SECONDS = 3 * 86_400
_TYPING_SECONDS = 10
_KEPT = "`generalist channel undelivered` shows it."


class ChatOutbox:
    """Sends one channel's messages, and keeps trying for three days.

    A message is stored before it is sent, so it outlasts a restart. Each chat's messages go in
    order, and no chat waits for another. One that fails for good is logged and kept, and the next
    goes on.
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
        self.code_digits = channel.code_digits
        self._undelivered = Undelivered(store, name)
        self._tasks = ChatTasks(self._deliver, log)

    async def resume(self) -> None:
        """Begin to send what an earlier run left."""
        waiting = "SELECT DISTINCT chat FROM outbox WHERE channel = ?"
        for row in await self._store.run((waiting, self._name)):
            self._tasks.wake(row["chat"])

    async def send(self, chat: str, text: str, *also: Statement, thread: str | None = None) -> None:
        """Store `text`, if there is any, and run the statements `also` in the same transaction.

        By default it goes in the thread of the chat's latest accepted message.
        """
        rows = self._queueing(chat, text, thread)
        if rows or also:
            await self._store.run(*rows, *also)
            self._tasks.wake(chat)

    def following(self, chat: str, thread: str) -> Statement:
        """The statement that has a chat's later messages go in this thread."""
        return "REPLACE INTO threads VALUES (?, ?, ?)", self._name, chat, thread

    async def report_failure(self, failure: LateFailure) -> None:
        failure = replace(
            failure,
            reference=well_formed(failure.reference),
            chat=one_line(well_formed(failure.chat), 320),
            reason=one_line(well_formed(failure.reason), 500),
        )
        if await self._undelivered.report(failure):
            self._log(f"A message to {failure.chat} did not arrive. {failure.reason} {_KEPT}")

    async def make_amends(self, chat: str) -> None:
        """Tell a chat that has just written of what it missed, and send again what can be."""
        notice, texts, done = await self._undelivered.amends(chat)
        if done:
            rows = self._queueing(chat, notice, None, NOTICE_PREFIX)
            rows += [row for text in texts for row in self._queueing(chat, text, None)]
            await self._store.run(*rows, *done)
            self._tasks.wake(chat)

    async def show_typing(self, chat: str) -> None:
        # If the platform is failing, the reply that follows will say so in the log.
        with suppress(Exception):
            # In Python 3.11 `wait_for` can swallow a cancellation, and the typing would never end.
            async with asyncio.timeout(_TYPING_SECONDS):
                await self._channel.show_typing(chat)

    async def aclose(self) -> None:
        await self._tasks.aclose()

    def _queueing(
        self, chat: str, text: str, thread: str | None, id_prefix: str = "msg_"
    ) -> list[Statement]:
        parts = split(sanitise(well_formed(text)), self._channel.limit, self._channel.size)
        insert = (
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, "
            "coalesce(?, (SELECT thread FROM threads WHERE channel = ? AND chat = ?)))"
        )
        key = self._name, chat
        return [
            (insert, *key, id_prefix + os.urandom(12).hex(), part, time.time(), thread, *key)
            for part in parts
        ]

    async def _deliver(self, chat: str) -> None:
        first = "SELECT * FROM outbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        while rows := await self._store.run((first, self._name, chat)):
            [row] = rows
            message = Outgoing(row["id"], chat, row["text"], row["thread"] or "")
            outcome = await self._send_with_retries(message, row["made"] + _GIVE_UP_SECONDS)
            remove = "DELETE FROM outbox WHERE number = ? AND id = ?", row["number"], row["id"]
            await self._store.run(remove, *outcome, self._undelivered.pruning())

    async def _send_with_retries(self, message: Outgoing, deadline: float) -> list[Statement]:
        """Returns the statements that store how it went."""
        chat = message.chat
        backoff = Backoff()
        while True:
            if await self.senders.is_closed(chat):
                self._log(f"A message to {chat} is dropped, as nobody there is let in.")
                return []
            try:
                reference = await asyncio.wait_for(self._channel.send(message), _SEND_SECONDS)
                return self._undelivered.taken(message, reference)
            except Undeliverable as error:
                reason = one_line(well_formed(describe(error)), 500)
                self._log(f"A message to {chat} is given up. {reason} {_KEPT}")
                return self._undelivered.refused(message, reason, may_resend=False)
            except Exception as error:
                if time.time() > deadline:
                    self._log(f"A message to {chat} is given up. {describe(error)} {_KEPT}")
                    # The error itself may hold a key, which only the log masks.
                    reason = "It could not be sent for three days."
                    return self._undelivered.refused(message, reason, may_resend=True)
                await backoff.after(error, lambda why: self._log(f"Cannot send to {chat}. {why}"))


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
