"""Who is let in on a channel, how they get in, and where each of them works."""

import asyncio
import glob
import hashlib
import re
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from generalist.core import NotStored
from generalist.core._internal import POLICIES
from generalist.gateway._channels.kinds import CHANNELS, ChannelSettings
from generalist.gateway._chats.room_record import Speakers
from generalist.gateway._chats.store import ChatStore, Statement
from generalist.gateway._settings import SessionSettings
from generalist.host.sandbox.network.hosts import HostList

_ACTIVE = "FROM participants WHERE channel = ? AND state = 'active'"
_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE = re.compile(r"\s*(?:/?pair\s+)?([a-z2-9]{4})-([a-z2-9]{4})-([a-z2-9]{4})\b", re.IGNORECASE)
_CODE_SECONDS = 3600


class Senders:
    """The people who are let in on one channel, by its allow list or by pairing.

    The first of them works in the project, and each of the others in a private folder, until the
    owner shares the project with them. A *participant* is a sender in one room that they have
    written in.

    Nothing is cached, since another process can unpair somebody or edit the settings at any time.
    """

    def __init__(
        self, store: ChatStore, channel: str, settings: Callable[[], Mapping[str, ChannelSettings]]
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
        shares = await self._stored_shares()
        if not shares.keys() >= set(senders):
            await self._enrol(senders, shares)
            shares = await self._stored_shares()
        return {sender: shares.get(sender, False) for sender in senders}

    async def share(self, sender: str, *, in_project: bool) -> None:
        """Have a sender work in the project, or in a private folder. Raises `NotStored`."""
        if sender not in await self.current():
            raise NotStored(f"{sender} is not let in. `generalist channel list` shows who is.")
        update = "UPDATE senders SET in_project = ? WHERE channel = ? AND sender = ?"
        await self._store.run((update, in_project, self._channel, sender))

    def add_participant(self, room: str, chat: str, sender: str, *, in_project: bool) -> Statement:
        """The statement that makes a sender a participant of a room."""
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
        let_in = await self.current()
        query = (
            "SELECT sender FROM participants WHERE channel = ? AND chat = ? "
            "UNION SELECT sender FROM senders WHERE channel = ? AND sender IN (?, ?)"
        )
        person = chat.partition("/")[0]  # A private chat in Telegram can have topics.
        rows = await self._store.run((query, self._channel, chat, self._channel, chat, person))
        return bool(rows) and not any(row["sender"] in let_in for row in rows)

    async def departed(self) -> list[sqlite3.Row]:
        """The participants who have been removed or moved, and whose rooms are not yet halted."""
        # This is asked often, and there are many more rooms than senders.
        distinct = f"SELECT DISTINCT sender, in_project {_ACTIVE}"
        active = await self._store.run((distinct, self._channel))
        let_in = await self.current() if active else {}
        departed: list[sqlite3.Row] = []
        for sender, in_project in active:
            if let_in.get(sender) != bool(in_project):
                theirs = f"SELECT rowid, * {_ACTIVE} AND sender = ? AND in_project = ?"
                departed += await self._store.run((theirs, self._channel, sender, in_project))
        return departed

    async def halt(self, participant: sqlite3.Row) -> bool:
        """Keep a departed participant's room, which must be closed, from taking up its work again.

        Returns whether it had any.
        """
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
            for table in ("outbox", "sent"):
                changes.append((f"DELETE FROM {table} {where}", self._channel, participant["chat"]))
        unread = f"DELETE FROM inbox {where} AND (? OR sender = ?) RETURNING 1"
        dropped = await self._store.run(*changes, (unread, *key, is_alone, sender))
        return bool(dropped or (states and states[0]["busy"]))

    async def _stored_shares(self) -> dict[str, bool]:
        """Everybody who was ever let in, and whether each works in the project."""
        query = "SELECT sender, in_project FROM senders WHERE channel = ?"
        rows = await self._store.run((query, self._channel))
        return {sender: bool(in_project) for sender, in_project in rows}

    async def _enrol(self, senders: Sequence[str], shares: Mapping[str, bool]) -> None:
        """Store where new senders work.

        Only the very first gets the project, so that nobody inherits it when that one is removed.
        """
        query = "SELECT DISTINCT sender FROM participants WHERE channel = ?"
        writers = [row["sender"] for row in await self._store.run((query, self._channel))]
        # An id that left the allow list before it ever wrote was most likely mistyped.
        is_first = shares.keys().isdisjoint([*senders, *writers])
        changes: list[Statement] = []
        if is_first:
            for mistyped in shares:
                update = "UPDATE senders SET in_project = 0 WHERE channel = ? AND sender = ?"
                changes.append((update, self._channel, mistyped))
        for sender in senders:
            in_project = is_first and sender == senders[0]
            insert = "INSERT OR IGNORE INTO senders VALUES (?, ?, ?)"
            changes.append((insert, self._channel, sender, in_project))
        await self._store.run(*changes)


class Pairing:
    """One-time codes that let somebody in on a channel, and the senders who have used one."""

    def __init__(self, store: ChatStore, channel: str) -> None:
        self._store = store
        self._channel = channel

    async def new_code(self) -> str:
        """A code works once, for an hour. With 59 bits, it cannot be guessed in that time."""
        groups = ["".join(secrets.choice(_CODE_ALPHABET) for _ in range(4)) for _ in range(3)]
        await self._store.run(
            ("DELETE FROM codes WHERE expires < ?", time.time()),
            (
                "INSERT INTO codes VALUES (?, ?, ?)",
                self._channel,
                _digest(groups),
                time.time() + _CODE_SECONDS,
            ),
        )
        return "-".join(groups)

    async def redeem(self, sender: str, text: str) -> bool:
        """Pair the sender, if `text` begins with a code that is good."""
        if not (code := _CODE.match(text)):
            return False
        good = "FROM codes WHERE channel = ? AND digest = ? AND expires > ?"
        which = self._channel, _digest(code.groups()), time.time()
        return bool(
            await self._store.run(
                (f"INSERT OR IGNORE INTO paired SELECT channel, ? {good}", sender, *which),
                (f"DELETE {good} RETURNING 1", *which),
            )
        )

    async def senders(self) -> list[str]:
        """The first to have paired comes first."""
        query = "SELECT sender FROM paired WHERE channel = ? ORDER BY rowid"
        rows = await self._store.run((query, self._channel))
        return [row["sender"] for row in rows]

    async def unpair(self, sender: str | None) -> bool:
        """With no `sender`, unpair all, and drop unused codes. Returns whether any was paired."""
        changes: list[Statement] = []
        if not sender:
            changes.append(("DELETE FROM codes WHERE channel = ?", self._channel))
            changes.append(("DELETE FROM senders WHERE channel = ?", self._channel))
        paired = "DELETE FROM paired WHERE channel = ? AND sender = coalesce(?, sender) RETURNING 1"
        return bool(await self._store.run(*changes, (paired, self._channel, sender)))


def _digest(groups: Sequence[str]) -> str:
    return hashlib.sha256("".join(groups).upper().encode()).hexdigest()


def private_folder(gateway_folder: Path, channel: str, sender: str) -> Path:
    """It is in the profile, because a sandbox hides all of that except its own working folder."""
    return gateway_folder.absolute() / "senders" / f"{channel}-{quote(sender, safe='@+')}"


def private_settings(settings: SessionSettings, hidden: Iterable[Path]) -> SessionSettings:
    """Only the sandbox can keep a script from reading a file, so there is one under any policy."""
    policy = settings.policy if POLICIES[settings.policy].is_sandboxed else "scoped"
    hide = (*settings.hide, *(glob.escape(str(path.absolute())) for path in hidden))
    # The owner's loopback ports are as private as the owner's folders.
    hosts = tuple(entry for entry in settings.hosts if not HostList([entry]).on_loopback())
    return settings.changed(policy=policy, hide=hide, folders=(), hosts=hosts)
