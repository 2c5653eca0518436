"""One channel at work: listening, and a session for each of its rooms that has something to do."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from generalist.core import ConfigError, NotStored, StorageError
from generalist.core._internal import well_formed
from generalist.gateway._channels.channel import (
    Channel,
    ChannelError,
    Incoming,
    LateFailure,
    Receipt,
)
from generalist.gateway._channels.kinds import CHANNELS, GatewaySettings
from generalist.gateway._chats.admission import Admission
from generalist.gateway._chats.outbox import ChatOutbox
from generalist.gateway._chats.retries import Backoff, ChatTasks
from generalist.gateway._chats.room import COMMANDS, DISABLED_TOOLS, ChatExtension, Room
from generalist.gateway._chats.room_record import RoomRecord
from generalist.gateway._chats.senders import Senders, private_folder, private_settings
from generalist.gateway._chats.store import ChatStore
from generalist.gateway._sessions import Opened, Sessions
from generalist.gateway._settings import SessionSettings

_MOST_OPEN_ROOMS = 128
_STEADY_SECONDS = 60  # After a connection that lasted this long, the pauses start afresh.
_UNREADABLE = "The last conversation cannot be read, so this is new."
_HALTED = "A sender's access has changed, so the work here was stopped. Ask again to go on."


@dataclass(frozen=True, slots=True)
class ServerContext:
    """What the channels of one gateway share."""

    sessions: Sessions
    cwd: Path
    store: ChatStore
    limits: GatewaySettings
    folder: Path
    """The gateway's own folder, which holds the private folders."""
    hidden: Sequence[Path]
    """What a sender with a private folder cannot read."""


class ChannelServer:
    """Serves one channel: it listens, and opens a `Room` wherever there is work.

    A room is open only while it is in use, and its conversation is resumed at the next message. If
    the connection to the platform fails, it connects again, and the open rooms are not disturbed.
    """

    def __init__(
        self,
        name: str,
        channel: Channel,
        senders: Senders,
        settings: SessionSettings,
        context: ServerContext,
        log: Callable[[str], None],
    ) -> None:
        self._name = name
        self._channel = channel
        self._context = context
        self._log = log
        self._settings = settings.changed(disabled=(*settings.disabled, *DISABLED_TOOLS))
        self._store = context.store
        self._senders = senders
        self.outbox = ChatOutbox(name, channel, self._store, senders, log)
        self._admission = Admission(
            CHANNELS[name], senders, channel.rate, self._store, self.outbox, log
        )
        # It is also held during a halt, so that no message opens a room that is being closed.
        self._admitting = asyncio.Lock()
        self._tasks = ChatTasks(self._serve_room, log)
        self._open_rooms: dict[str, Room] = {}
        self._room_slots = asyncio.Semaphore(_MOST_OPEN_ROOMS)
        self._rooms_wanted = 0

    async def run(self) -> None:
        """Take up what an earlier run left, and listen until cancelled."""
        unfinished = (
            "SELECT chat FROM inbox WHERE channel = ? "
            "UNION SELECT chat FROM chats WHERE channel = ? AND busy"
        )
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self.outbox.aclose)
            closing.push_async_callback(self._tasks.aclose)
            await self.halt_departed()
            await self.outbox.resume()
            for row in await self._store.run((unfinished, self._name, self._name)):
                self._tasks.wake(row["chat"])
            await self._listen()

    async def halt_departed(self) -> None:
        """Close the rooms of those who have been removed or moved, with their processes."""
        async with self._admitting:
            await self._halt_departed()

    async def _halt_departed(self) -> None:
        departed = await self._senders.departed()
        rooms = {participant["room"] for participant in departed}
        await asyncio.gather(*map(self._tasks.stop, rooms))
        for participant in departed:
            if await self._senders.halt(participant):
                self._log(
                    f"The work of {participant['sender']} in {participant['chat']} is stopped."
                )
                if not await self._senders.is_closed(participant["chat"]):
                    await self.outbox.send(participant["chat"], _HALTED)
        for room in rooms:  # Others in a group may have messages waiting.
            self._tasks.wake(room)

    async def _listen(self) -> None:
        backoff = Backoff()
        while True:
            started = time.monotonic()
            try:
                await self._channel.listen(
                    self,
                    lambda how: self._log(f"Listening {how}, under {self._settings.policy}."),
                )
                raise ChannelError("The connection ended.")
            except Exception as error:
                if time.monotonic() - started > _STEADY_SECONDS:
                    backoff = Backoff()
                await backoff.after(error, self._log)

    async def report_failure(self, failure: LateFailure) -> None:
        await self.outbox.report_failure(failure)

    async def receive(self, message: Incoming) -> Receipt:
        message = replace(
            message,
            id=well_formed(message.id),
            chat=well_formed(message.chat),
            sender=well_formed(message.sender),
            text=well_formed(message.text),
            thread=well_formed(message.thread),
        )
        async with self._admitting:
            await self._halt_departed()
            receipt, room = await self._admission.admit(message)
        if receipt == "accepted":
            self._tasks.wake(room)
            if room in self._open_rooms:
                self._open_rooms[room].wake()
        return receipt

    async def _serve_room(self, room_id: str) -> None:
        """If the room has work, open its session, and keep that open until it is idle."""
        key = (self._name, room_id)
        where = "WHERE channel = ? AND chat = ?"
        rows = await self._store.run((f"SELECT * FROM chats {where}", *key))
        stored = rows[0] if rows else None
        was_busy = stored and stored["busy"]
        if not (was_busy or await self._store.run((f"SELECT 1 FROM inbox {where} LIMIT 1", *key))):
            return
        chat = await self._senders.chat_of(room_id)
        participants = await self._senders.participants(room_id)
        owner = next((each["sender"] for each in participants if not each["in_project"]), None)
        conversation = stored["conversation"] if stored else None
        async with self._room_slot():
            try:
                opened = await self._resume(room_id, conversation, owner)
            except ConfigError as error:
                self._log(f"Chat {room_id}: {error}")
                drop_messages = f"DELETE FROM inbox {where}", *key
                await self.outbox.send(chat, f"That was not read. {error}", drop_messages)
                return
            async with opened.session as session:
                record = RoomRecord(self._store, key, session, chat, is_private=owner is not None)
                room = Room(record, self.outbox, self._context.limits)
                if opened.planning:
                    opened.planning.sender = room.current_sender
                self._open_rooms[room_id] = room
                try:
                    await room.serve(stored, self._is_crowded)
                finally:
                    del self._open_rooms[room_id]

    def _is_crowded(self) -> bool:
        return self._rooms_wanted > _MOST_OPEN_ROOMS

    @asynccontextmanager
    async def _room_slot(self) -> AsyncIterator[None]:
        """Wait until another room may open. If too many are open, the idle ones close at once."""
        self._rooms_wanted += 1
        try:
            if self._is_crowded():
                for room in self._open_rooms.values():
                    room.wake()
            async with self._room_slots:
                yield
        finally:
            self._rooms_wanted -= 1

    async def _resume(self, room_id: str, conversation: str | None, owner: str | None) -> Opened:
        if conversation:
            try:
                with suppress(NotStored):  # It was new, and nothing had been said in it.
                    return await self._open_session(room_id, conversation, owner)
            except StorageError as error:
                self._log(f"Chat {room_id}: {error}")
                chat = await self._senders.chat_of(room_id)
                await self.outbox.send(chat, _UNREADABLE)
        return await self._open_session(room_id, None, owner)

    async def _open_session(
        self, room_id: str, conversation: str | None, owner: str | None
    ) -> Opened:
        """It works in the private folder of `owner`, or with `None`, in the project."""
        cwd = self._context.cwd
        settings = self._settings
        if owner is not None:
            cwd = private_folder(self._context.folder, self._name, owner)
            cwd.mkdir(mode=0o700, parents=True, exist_ok=True)
            settings = private_settings(settings, self._context.hidden)
        extension = ChatExtension()
        opened = await self._context.sessions.open(
            cwd,
            settings,
            resume=conversation,
            extensions=[extension],
            chat=f"{self._name}:{room_id}",
        )
        extension.session = opened.session
        opened.session.restrict(COMMANDS)
        return opened
