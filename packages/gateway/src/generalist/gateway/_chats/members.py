"""Who is let in on a channel, where each of them works, and which rooms they have written in.

A room is what has a session. It is a chat, except that in a group each sender who has a private
folder has a room of their own.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping, Sequence

from generalist.core import NotStored
from generalist.gateway._channels.kinds import CHANNELS, ChannelSettings
from generalist.gateway._chats.pairing import Pairing
from generalist.gateway._chats.speakers import Speakers
from generalist.gateway._chats.store import Statement, Store

_ACTIVE = "FROM participants WHERE channel = ? AND state = 'active'"


class Members:
    """Every answer is as of now, since another process can unpair somebody or edit the settings."""

    def __init__(
        self, store: Store, channel: str, settings: Callable[[], Mapping[str, ChannelSettings]]
    ) -> None:
        self._store = store
        self._channel = channel
        self._settings = settings

    async def current(self) -> dict[str, bool]:
        """Everybody who is let in, and whether each works in the project."""
        kind = CHANNELS[self._channel]
        settings = (await asyncio.to_thread(self._settings)).get(self._channel)
        if settings is None:
            return {}
        if not kind.is_guarded:
            return {"": True}
        allowed = map(kind.plain_id, getattr(settings, "allow", ()))
        senders = [*allowed, *await Pairing(self._store, self._channel).senders()]
        places = await self._places()
        if not places.keys() >= set(senders):
            await self._enrol(senders, places)
            places = await self._places()
        return {sender: places.get(sender, False) for sender in senders}

    async def share(self, sender: str, *, in_project: bool) -> None:
        """Have a sender work in the project, or in a private folder. Raises `NotStored`."""
        if sender not in await self.current():
            raise NotStored(f"{sender} is not let in. `generalist channel list` shows who is.")
        update = "UPDATE senders SET in_project = ? WHERE channel = ? AND sender = ?"
        await self._store.run((update, in_project, self._channel, sender))

    def joining(self, room: str, chat: str, sender: str, *, in_project: bool) -> Statement:
        insert = "INSERT OR IGNORE INTO participants VALUES (?, ?, ?, ?, ?, 'active')"
        return insert, self._channel, room, chat, sender, in_project

    async def participants(self, room: str) -> Sequence[sqlite3.Row]:
        return await self._store.run((f"SELECT * {_ACTIVE} AND room = ?", self._channel, room))

    async def chat_of(self, room: str) -> str:
        """Where a room's messages are sent. A chat that nobody has written in is its own room."""
        query = "SELECT chat FROM participants WHERE channel = ? AND room = ? LIMIT 1"
        rows = await self._store.run((query, self._channel, room))
        return str(rows[0]["chat"]) if rows else room

    async def is_closed(self, chat: str) -> bool:
        """Whether everybody who is known to be in this chat has been removed."""
        members = await self.current()
        query = (
            "SELECT sender FROM participants WHERE channel = ? AND chat = ? "
            "UNION SELECT sender FROM senders WHERE channel = ? AND sender = ?"
        )
        rows = await self._store.run((query, self._channel, chat, self._channel, chat))
        return bool(rows) and not any(row["sender"] in members for row in rows)

    async def departed(self) -> list[sqlite3.Row]:
        """The participants who have been removed or moved, and whose rooms are not yet halted."""
        # This is asked often, and there are many more rooms than senders.
        distinct = f"SELECT DISTINCT sender, in_project {_ACTIVE}"
        places = await self._store.run((distinct, self._channel))
        members = await self.current() if places else {}
        departed: list[sqlite3.Row] = []
        for sender, in_project in places:
            if members.get(sender) != bool(in_project):
                theirs = f"SELECT rowid, * {_ACTIVE} AND sender = ? AND in_project = ?"
                departed += await self._store.run((theirs, self._channel, sender, in_project))
        return departed

    async def halt(self, participant: sqlite3.Row) -> bool:
        """Keep a closed room from taking up its work again. Says whether it had any."""
        sender = participant["sender"]
        key = self._channel, participant["room"]
        where = "WHERE channel = ? AND chat = ?"
        states = await self._store.run((f"SELECT * FROM chats {where}", *key))
        speakers = Speakers(states[0]["speakers"] if states else None)
        is_alone = len(await self.participants(participant["room"])) == 1
        speakers.forget(None if is_alone else sender)
        changes: list[Statement] = [
            ("UPDATE participants SET state = 'halted' WHERE rowid = ?", participant["rowid"]),
            (
                f"UPDATE chats SET busy = 0, stopped = 1, halted = 1, speakers = ? {where}",
                str(speakers),
                *key,
            ),
        ]
        if await self.is_closed(participant["chat"]):
            changes.append((f"DELETE FROM outbox {where}", self._channel, participant["chat"]))
        unread = f"DELETE FROM inbox {where} AND (? OR sender = ?) RETURNING 1"
        dropped = await self._store.run(*changes, (unread, *key, is_alone, sender))
        return bool(dropped or (states and states[0]["busy"]))

    async def _places(self) -> dict[str, bool]:
        query = "SELECT sender, in_project FROM senders WHERE channel = ?"
        rows = await self._store.run((query, self._channel))
        return {sender: bool(in_project) for sender, in_project in rows}

    async def _enrol(self, senders: Sequence[str], places: Mapping[str, bool]) -> None:
        """Only the first gets the project, so that nobody inherits it when that one is removed."""
        query = "SELECT DISTINCT sender FROM participants WHERE channel = ?"
        writers = [row["sender"] for row in await self._store.run((query, self._channel))]
        # An id that left the allow list before it ever wrote was most likely mistyped.
        is_first = places.keys().isdisjoint([*senders, *writers])
        changes: list[Statement] = []
        if is_first:
            for mistyped in places:
                update = "UPDATE senders SET in_project = 0 WHERE channel = ? AND sender = ?"
                changes.append((update, self._channel, mistyped))
        for sender in senders:
            in_project = is_first and sender == senders[0]
            insert = "INSERT OR IGNORE INTO senders VALUES (?, ?, ?)"
            changes.append((insert, self._channel, sender, in_project))
        await self._store.run(*changes)
