"""A session in another process, which a front end uses as it would one in its own."""

import asyncio
import itertools
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, Self

from generalist import core
from generalist.core import (
    Connection,
    Event,
    GeneralistError,
    NumberedEvent,
    SessionState,
    from_json,
)
from generalist.core._internal import Departure, events_between
from generalist.gateway._remote.protocol import VERSION, MessageSocket, SessionEnd, is_same_user

_LEAVE_SECONDS = 5
_SECONDS_AT_A_TIME = 0.002


class SessionUnreachable(GeneralistError):
    """No session answers at this socket, or it has ended."""


class VersionMismatch(SessionUnreachable):
    """The session is from a release that speaks another version of the protocol."""


class RemoteSession:
    """What `run_tui` and `run_repl` take in place of a `Session`. Get one from `connect`.

    If the session ends or dies, the front end gets `ExitRequested`, and `end` says why. Whoever
    connected calls `leave` at the end.
    """

    def __init__(self, peer: MessageSocket, state: SessionState) -> None:
        self.state = state
        self.end: SessionEnd | None = None
        self.exit_request: core.ExitRequested | None = None
        """The latest one that the session sent to this client."""
        self.lost_draft = ""
        """What the user had typed when the session ended, which it could no longer keep."""
        self._peer = peer
        self._number = state.number
        self._snapshots = _SnapshotReader()
        self._connection: Connection | None = None
        self._has_connection = asyncio.Event()
        self._is_leaving = False
        self._is_ending = False
        self._submitted = 0
        self._warnings: list[str] = []
        self._query_ids = itertools.count(1)
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def connect(cls, connected: socket.socket) -> Self:
        """Take over this socket, and wait for the snapshot. Raises `SessionUnreachable`."""
        peer = _checked(connected)
        try:
            peer.write(protocol=VERSION, request="attach")
            _require_attached(await _read_or_raise(peer))
            try:
                state = await _read_first_snapshot(peer)
            except ValueError:
                raise SessionUnreachable(_UNREADABLE) from None
        except BaseException:
            peer.close()
            raise
        return cls(peer, state)

    def attach(self, listener: Callable[[NumberedEvent], None]) -> Connection:
        """As `Session.attach`, for one front end at a time. Until then, events wait."""
        if self._connection:
            raise RuntimeError("A front end is already attached. Connect again for another.")
        self._connection = Connection(self, self.state, listener)
        self._has_connection.set()
        return self._connection

    def start(self, *, attended: bool = True) -> None:
        """As `Session.start`."""
        self._peer.write(start=attended)
        while self._warnings:
            self._deliver(core.Notice(self._warnings.pop(0), "warning"))

    def warn(self, text: str) -> None:
        """As `Session.warn`, but for this client alone. It is kept until a front end attaches."""
        if self._connection:
            self._deliver(core.Notice(text, "warning"))
        else:
            self._warnings.append(text)

    async def leave(self, departure: Departure) -> None:
        """Say how this client goes, wait until the session has taken that in, and disconnect.

        If the session ends because of it, this waits until it has, and sets `end`.
        """
        if not self._is_leaving:
            self._is_leaving = True
            self._peer.write(leave=departure)
            self._has_connection.set()
        try:
            await asyncio.wait([self._reading], timeout=_LEAVE_SECONDS)
            if self._is_ending:
                await asyncio.wait([self._reading])
        finally:
            self._reading.cancel()
            await asyncio.wait([self._reading])
            self._peer.close()

    def perform(self, connection: Connection, intent: core.Intent) -> None:
        self._require_current(connection)
        if self.end and isinstance(intent, core.RememberInput) and intent.line.strip():
            self.lost_draft = intent.line
        if isinstance(intent, core.Submit | core.Interrupt):
            # Ctrl+C straight after Enter must interrupt that turn, and not leave an idle session.
            self.state.is_submitting = isinstance(intent, core.Submit) and bool(intent.line.strip())
        if isinstance(intent, core.Submit):
            self._submitted += 1
        self._peer.write(intent=intent)

    async def reply_to(self, connection: Connection, query: core.Query[Any]) -> object:
        self._require_current(connection)
        if self._reading.done():
            raise SessionUnreachable(_ENDED)
        number = next(self._query_ids)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self._peer.write(query=query, id=number)
        try:
            message = await self._replies[number]
        except asyncio.CancelledError:
            self._peer.write(cancel=number)
            raise
        finally:
            del self._replies[number]
        if "error" in message:
            raise _error_class(message["kind"])(message["error"])
        return from_json(query.reply_type, message["reply"])

    def detach(self, connection: Connection) -> None:
        if connection is self._connection:
            self._peer.write(intent=core.HoldQueue(None))
            self._connection = None
            if not self._is_leaving:
                self._has_connection.clear()

    def _require_current(self, connection: Connection) -> None:
        if connection is not self._connection:
            raise RuntimeError("This connection has been detached. Attach again.")

    async def _read(self) -> None:
        try:
            self.end = await self._read_until_end()
            if not self._is_leaving:
                self._deliver(core.ExitRequested())
        finally:
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_exception(SessionUnreachable(_ENDED))

    async def _read_until_end(self) -> SessionEnd | None:
        pause_at = 0.0
        try:
            while True:
                message = await self._peer.read()
                while not self._has_connection.is_set():
                    await self._has_connection.wait()
                if message is None:
                    return None if self._is_leaving and not self._is_ending else _CRASH
                if "end" in message:
                    return from_json(SessionEnd, message["end"])
                if "ending" in message:
                    self._is_ending = True
                elif not self._is_leaving:
                    self._take(message)
                if time.monotonic() > pause_at:
                    # One read can hold many events, and keys must not wait until all are drawn.
                    await asyncio.sleep(0)
                    pause_at = time.monotonic() + _SECONDS_AT_A_TIME
        except ValueError:
            return SessionEnd(_UNREADABLE, failed=True)

    def _take(self, message: dict[str, Any]) -> None:
        match message:
            case {"event": data, "number": number}:
                self._number += 1
                if number != self._number:
                    raise ValueError("An event is missing.")
                event = from_json(Event, data)
                if isinstance(event, core.ConversationOpened) and "kept_messages" in message:
                    kept = self.state.messages[: message["kept_messages"]]
                    event = replace(event, messages=tuple(kept))
                if isinstance(event, core.ExitRequested):
                    self.exit_request = event
                self._deliver(event)
            case {"submitted": count} if count == self._submitted:
                self.state.is_submitting = False
            case {"messages": _} | {"snapshot": _}:
                if snapshot := self._snapshots.take(message, self.state.messages):
                    self._catch_up(snapshot)
            case {"id": int(number)} if number in self._replies:
                with suppress(asyncio.InvalidStateError):  # Its asker has just been cancelled.
                    self._replies[number].set_result(message)

    def _catch_up(self, snapshot: SessionState) -> None:
        """The front end gets what it missed as events, so its screen and its draft stay."""
        self._number = snapshot.number
        for event in events_between(self.state, snapshot):
            self._deliver(event)
        # Front ends hold on to the state, so it is changed in place.
        for field in fields(snapshot):
            if field.name != "number":
                setattr(self.state, field.name, getattr(snapshot, field.name))

    def _deliver(self, event: Event) -> None:
        if self._connection is None:
            self.state.apply(NumberedEvent(self.state.number + 1, event))
            return
        try:
            self._connection.receive(event)
        except Exception as error:
            problem = {"message": "A session listener failed", "exception": error}
            asyncio.get_running_loop().call_exception_handler(problem)


_CRASH = SessionEnd("The session's process has ended unexpectedly.", failed=True, is_crash=True)
_ENDED = "The session has ended."
_REMEDY = "Stop it with `generalist sessions stop`, and go on with `generalist --continue`."
_UNREADABLE = f"This release of generalist cannot read what the session sent. {_REMEDY}"


class _SnapshotReader:
    """Puts a snapshot together from its parts."""

    def __init__(self) -> None:
        self._messages: list[core.Message] | None = None

    def take(self, part: dict[str, Any], known: list[core.Message]) -> SessionState | None:
        """`known` are the messages that the client has. Returns the snapshot once it is whole."""
        if self._messages is None:
            self._messages = list(known)
        if "messages" in part:
            self._messages[part["after"] :] = from_json(list[core.Message], part["messages"])
            return None
        snapshot = from_json(SessionState, part.get("snapshot"))
        snapshot.messages = self._messages
        self._messages = None
        return snapshot


async def _read_first_snapshot(peer: MessageSocket) -> SessionState:
    reader = _SnapshotReader()
    while "end" not in (part := await _read_or_raise(peer)):
        if snapshot := reader.take(part, []):
            return snapshot
    raise SessionUnreachable(_ENDED)


def _checked(connected: socket.socket) -> MessageSocket:
    if not is_same_user(connected):
        connected.close()
        raise SessionUnreachable("What answers at that socket is not a session of yours.")
    return MessageSocket(connected)


async def _read_or_raise(peer: MessageSocket) -> dict[str, Any]:
    try:
        message = await peer.read()
    except ValueError:
        raise SessionUnreachable(_UNREADABLE) from None
    if message is None:
        raise SessionUnreachable("The session closed the connection before it had answered.")
    return message


def _require_attached(answer: dict[str, Any]) -> None:
    theirs = answer.get("protocol")
    if isinstance(theirs, int) and theirs != VERSION:
        raise VersionMismatch(
            f"The session was started by {'an older' if theirs < VERSION else 'a newer'} release "
            f"of generalist, which speaks version {theirs} of the session protocol. This one "
            f"speaks version {VERSION}. The conversation is saved. {_REMEDY}"
        )
    if answer.get("result") != "attached":
        raise SessionUnreachable("The session is ending. Resume it with `generalist --continue`.")


def _error_class(name: str) -> type[GeneralistError]:
    """Only one of our own errors can be named. Any other is raised as their base."""
    found = getattr(core, name, None) if name in core.__all__ else None
    if isinstance(found, type) and issubclass(found, GeneralistError):
        return found
    return GeneralistError
