"""What a session sends to one client, at the pace at which that client reads."""

import asyncio
from collections import deque
from dataclasses import replace

from generalist import core
from generalist.core import Event, Notice, SessionState
from generalist.gateway._remote.protocol import MessageSocket

Delta = core.TextDelta | core.ReasoningDelta | core.ToolOutput

_MOST_BACKLOG_BYTES = 1 << 20
_MOST_MISSED_EVENTS = 100
_MESSAGES_AT_A_TIME = 100
# Deltas that come within this time of each other go as one. A frame takes longer.
_JOIN_SECONDS = 0.004
# Line mode lays out each delta of an answer before it reads the next key.
_MOST_ANSWER_CHARACTERS = 500
_SHOWN_ONCE = (core.Notice, core.CommandStarted, core.TableShown, core.TextShown)
_ASKED_FOR = (core.DraftRestored, core.ExitRequested, core.CopyRequested, core.ViewRequested)


def ending_notice(end: core.TurnEnded) -> Notice | None:
    """Why a turn stopped short. Sent late, the event itself would end whichever turn is running."""
    if end.outcome == "denied" or (end.outcome == "done" and not end.reason):
        return None
    text = end.reason or f"{end.outcome.replace('_', ' ').capitalize()}."
    return Notice(text, "error" if end.outcome == "failed" else "warning")


class MissedEvents:
    """Of the events that a terminal did not get, keeps those that no snapshot tells of."""

    def __init__(self) -> None:
        self._shown: deque[Event] = deque(maxlen=_MOST_MISSED_EVENTS)
        self._left_out = 0
        self._asked_for: deque[Event] = deque(maxlen=_MOST_MISSED_EVENTS)

    def add(self, event: Event) -> None:
        if isinstance(event, core.TurnEnded):
            event = ending_notice(event) or event
        if isinstance(event, core.ConversationOpened):
            self._shown.clear()
            self._left_out = 0
        elif isinstance(event, _ASKED_FOR):
            self._asked_for.append(event)
        elif isinstance(event, _SHOWN_ONCE):
            self._left_out += len(self._shown) == _MOST_MISSED_EVENTS
            self._shown.append(event)

    def take(self) -> list[Event]:
        events = [*self._shown, *self._asked_for]
        if self._left_out:
            events.insert(0, Notice(f"Earlier notices that are not shown: {self._left_out:,}."))
        self._shown.clear()
        self._left_out = 0
        self._asked_for.clear()
        return events


class Outbox:
    """Sends a snapshot, and then events and replies in their order.

    A client that has stopped reading gets no more events, so it costs a bounded amount of memory.
    Once it has read what was waiting, it gets a new snapshot.
    """

    def __init__(self, socket: MessageSocket, state: SessionState) -> None:
        """`state` is the one that the events have been applied to when they are given to `add`."""
        self._socket = socket
        self._state = state
        self._number = 0
        self._submitted = 0
        # The state's list only grows. Another conversation, or an undo, gets a new list.
        self._messages = state.messages
        self._messages_sent = 0
        self._deltas: list[Delta] = []
        self._join_timer: asyncio.TimerHandle | None = None
        self._missed = MissedEvents()
        self._catching_up: asyncio.Task[None] | None = asyncio.create_task(self._catch_up())

    def add(self, event: Event) -> None:
        if self._check_if_behind():
            self._missed.add(event)
        elif isinstance(event, Delta):
            self._add_delta(event)
        else:
            self._send_deltas()
            self._send(event)
            self._messages = self._state.messages
            self._messages_sent = len(self._messages)

    def confirm_submit(self) -> None:
        """Say that one more line has been taken in. A snapshot says so of them all."""
        self._submitted += 1
        if not self._check_if_behind():
            self._socket.write(submitted=self._submitted)

    async def reply(self, **message: object) -> None:
        """Send this after the events so far, and wait until the socket has taken it."""
        while self._catching_up:
            await asyncio.shield(self._catching_up)
        self._send_deltas()
        self._socket.write(**message)
        await self._socket.flush()

    def take_unsent_drafts(self) -> list[str]:
        missed = self._missed.take()
        return [event.text for event in missed if isinstance(event, core.DraftRestored)]

    def close(self) -> None:
        if self._join_timer:
            self._join_timer.cancel()
        if self._catching_up:
            self._catching_up.cancel()

    def _check_if_behind(self) -> bool:
        if not self._catching_up and self._socket.backlog > _MOST_BACKLOG_BYTES:
            self._send_deltas()
            self._catching_up = asyncio.create_task(self._catch_up())
        return self._catching_up is not None

    async def _catch_up(self) -> None:
        """Messages go a few at a time. The client reads some while the next are encoded, and a
        long conversation never holds up the event loop."""
        await self._socket.flush()
        while self._send_some_messages():
            await asyncio.sleep(0)
            await self._socket.flush()
        self._catching_up = None
        self._number = self._state.number
        self._socket.write(snapshot=replace(self._state, messages=[]))
        for event in self._missed.take():
            self._send(event)

    def _send_some_messages(self) -> bool:
        """Returns whether there are more."""
        if self._messages is not self._state.messages:
            self._messages = self._state.messages
            self._messages_sent = 0
        some = self._messages[self._messages_sent : self._messages_sent + _MESSAGES_AT_A_TIME]
        self._socket.write(messages=some, after=self._messages_sent)
        self._messages_sent += len(some)
        return self._messages_sent < len(self._messages)

    def _send(self, event: Event) -> None:
        self._number += 1
        if isinstance(event, core.ConversationOpened):
            # A session that starts, or undoes a turn, announces messages that the client has.
            count = len(event.messages)
            if count <= self._messages_sent and event.messages == tuple(self._messages[:count]):
                event = replace(event, messages=())
                self._socket.write(event=event, number=self._number, kept_messages=count)
                return
        self._socket.write(event=event, number=self._number)

    def _add_delta(self, delta: Delta) -> None:
        if self._deltas and not _continues(self._deltas[0], delta):
            self._send_deltas()
        self._deltas.append(delta)
        if self._join_timer is None:
            self._send_deltas_and_wait()

    def _send_deltas_and_wait(self) -> None:
        """The first delta after a pause goes at once, and those that follow it are gathered."""
        self._join_timer = None
        if self._deltas:
            self._send_deltas()
            loop = asyncio.get_running_loop()
            self._join_timer = loop.call_later(_JOIN_SECONDS, self._send_deltas_and_wait)

    def _send_deltas(self) -> None:
        if not self._deltas:
            return
        first = self._deltas[0]
        text = "".join(each.text for each in self._deltas)
        self._deltas = []
        if not isinstance(first, core.TextDelta):
            self._send(replace(first, text=text))
            return
        for start in range(0, len(text) or 1, _MOST_ANSWER_CHARACTERS):
            self._send(replace(first, text=text[start : start + _MOST_ANSWER_CHARACTERS]))


def _continues(first: Delta, later: Delta) -> bool:
    if isinstance(first, core.ToolOutput) and isinstance(later, core.ToolOutput):
        return first.call_id == later.call_id
    return type(first) is type(later)
