"""One channel at work: listening, and a session for each of its chats that has something to do."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from generalist.core import ConfigError, NotStored, StorageError
from generalist.core._internal import well_formed
from generalist.gateway._channels.channel import Channel, ChannelError, Incoming, Receipt
from generalist.gateway._channels.kinds import CHANNELS
from generalist.gateway._chats.backoff import Backoff
from generalist.gateway._chats.chat import Chat
from generalist.gateway._chats.door import Door
from generalist.gateway._chats.manners import COMMANDS, DISABLED_TOOLS, Manners
from generalist.gateway._chats.members import Members
from generalist.gateway._chats.post import Post
from generalist.gateway._chats.private import private_folder, private_seat
from generalist.gateway._chats.record import Record
from generalist.gateway._chats.rounds import Rounds
from generalist.gateway._chats.settings import GatewaySettings
from generalist.gateway._chats.store import Store
from generalist.gateway._sessions import Opened, Sessions, SessionSettings

_TEXTS = ("id", "chat", "sender", "text")
_MOST_OPEN = 128
_STEADY_SECONDS = 60
_HALTED = "A sender's access has changed, so the work here was stopped. Ask again to go on."


@dataclass(frozen=True, slots=True)
class Premises:
    """What the channels of one gateway share."""

    sessions: Sessions
    cwd: Path
    store: Store
    limits: GatewaySettings
    folder: Path
    """The gateway's own."""
    hidden: Sequence[Path]
    """What a sender with a private folder cannot read."""


class Line:
    def __init__(
        self,
        name: str,
        channel: Channel,
        members: Members,
        seat: SessionSettings,
        premises: Premises,
        log: Callable[[str], None],
    ) -> None:
        self._name = name
        self._channel = channel
        self._premises = premises
        self._log = log
        self._seat = seat.model_copy(update={"disabled": (*seat.disabled, *DISABLED_TOOLS)})
        self._store = store = premises.store
        self._members = members
        self.post = Post(name, channel, store, members, log)
        self._door = Door(CHANNELS[name], members, channel.rate, store, self.post, log)
        # No message may open a room again while that is being halted.
        self._in_order = asyncio.Lock()
        self._rounds = Rounds(self._attend, log)
        self._open: dict[str, Chat] = {}
        self._places = asyncio.Semaphore(_MOST_OPEN)
        self._wanting = 0

    async def run(self) -> None:
        unfinished = (
            "SELECT chat FROM inbox WHERE channel = ? "
            "UNION SELECT chat FROM chats WHERE channel = ? AND busy"
        )
        async with AsyncExitStack() as closing:
            closing.push_async_callback(self.post.aclose)
            closing.push_async_callback(self._rounds.aclose)
            await self.halt_departed()
            await self.post.resume()
            for row in await self._store.run((unfinished, self._name, self._name)):
                self._rounds.wake(row["chat"])
            await self._listen()

    async def halt_departed(self) -> None:
        """Close the rooms of those who have been removed or moved, with their processes."""
        async with self._in_order:
            await self._halt_departed()

    async def _halt_departed(self) -> None:
        departed = await self._members.departed()
        rooms = {participant["room"] for participant in departed}
        await asyncio.gather(*map(self._rounds.stop, rooms))
        for participant in departed:
            if await self._members.halt(participant):
                self._log(
                    f"The work of {participant['sender']} in {participant['chat']} is stopped."
                )
                if not await self._members.is_closed(participant["chat"]):
                    await self.post.send(participant["chat"], _HALTED)
        for room in rooms:  # Others in a group may have messages waiting.
            self._rounds.wake(room)

    async def _listen(self) -> None:
        backoff = Backoff()
        while True:
            started = time.monotonic()
            try:
                await self._channel.listen(
                    self._receive,
                    lambda how: self._log(f"Listening {how}, under {self._seat.policy}."),
                )
                raise ChannelError("The connection ended.")
            except Exception as error:
                if time.monotonic() - started > _STEADY_SECONDS:
                    backoff = Backoff()
                await backoff.after(error, self._log)

    async def _receive(self, message: Incoming) -> Receipt:
        message = replace(message, **{name: well_formed(getattr(message, name)) for name in _TEXTS})
        async with self._in_order:
            await self._halt_departed()
            receipt, room = await self._door.admit(message)
        if receipt == "accepted":
            self._rounds.wake(room)
            if chat := self._open.get(room):
                chat.stir()
        return receipt

    async def _attend(self, id: str) -> None:
        key = (self._name, id)
        where = "WHERE channel = ? AND chat = ?"
        state = next(iter(await self._store.run((f"SELECT * FROM chats {where}", *key))), None)
        is_busy = state and state["busy"]
        if not (is_busy or await self._store.run((f"SELECT 1 FROM inbox {where} LIMIT 1", *key))):
            return None
        address = await self._members.chat_of(id)
        participants = await self._members.participants(id)
        owner = next((each["sender"] for each in participants if not each["in_project"]), None)
        async with self._place():
            try:
                opened = await self._resume(id, state["conversation"] if state else None, owner)
            except ConfigError as error:
                self._log(f"Chat {id}: {error}")
                dropped = f"DELETE FROM inbox {where}", *key
                return await self.post.send(address, f"That was not read. {error}", dropped)
            async with opened.session:
                record = Record(self._store, key, opened, address, is_private=owner is not None)
                chat = Chat(record, self.post, self._premises.limits)
                self._open[id] = chat
                try:
                    await chat.serve(state, lambda: self._wanting > _MOST_OPEN)
                finally:
                    del self._open[id]

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        self._wanting += 1
        try:
            if self._wanting > _MOST_OPEN:
                for chat in self._open.values():
                    chat.stir()
            async with self._places:
                yield
        finally:
            self._wanting -= 1

    async def _resume(self, id: str, conversation: str | None, owner: str | None) -> Opened:
        if conversation:
            try:
                with suppress(NotStored):  # It was new, and nothing had been said in it.
                    return await self._open_session(id, conversation, owner)
            except StorageError as error:
                self._log(f"Chat {id}: {error}")
                chat = await self._members.chat_of(id)
                await self.post.send(chat, "The last conversation cannot be read, so this is new.")
        return await self._open_session(id, None, owner)

    async def _open_session(self, id: str, conversation: str | None, owner: str | None) -> Opened:
        """It works in the private folder of `owner`, or with `None`, in the project."""
        cwd = self._premises.cwd
        seat = self._seat
        if owner is not None:
            cwd = private_folder(self._premises.folder, self._name, owner)
            cwd.mkdir(mode=0o700, parents=True, exist_ok=True)
            seat = private_seat(seat, self._premises.hidden)
        manners = Manners()
        opened = await self._premises.sessions.open(
            cwd,
            seat,
            resume=conversation,
            extensions=[manners],
            chat=f"{self._name}:{id}",
        )
        manners.session = opened.session
        opened.session.restrict(COMMANDS)
        return opened
