"""What is stored of one room, and taking its work up again after a stop or a crash."""

import hashlib
import json
import sqlite3
from dataclasses import dataclass

from generalist import core
from generalist.core import AssistantMessage, Event, Message, Session, UserMessage
from generalist.gateway._chats.store import ChatStore, Statement

_MOST_RESTARTS = 3
_RESUMING = "The gateway was restarted in the middle of this, and takes it up again."
_GIVING_UP = "The gateway was restarted in the middle of this several times. /retry goes on."
_MOST_PENDING = 200


class Speakers:
    """Tracks whose prompt or command a room's session is working on.

    In a group, the session's questions are for that person alone, and so are the jobs that it
    makes. The session knows nothing of senders, so each message is matched by a digest of its text
    when the session takes it up. `str` gives the stored form, which the constructor reads.
    """

    def __init__(self, stored: str | None = None) -> None:
        self.current = ""
        self._pending: list[list[str]] = []
        """The digest and the sender of each message that the session has yet to take up."""
        if stored:
            self.current, self._pending = json.loads(stored)
        self._is_in_turn = False
        self._awaits_prompt = False

    def __str__(self) -> str:
        return json.dumps([self.current, self._pending])

    def expect(self, text: str, sender: str, *, is_next: bool) -> None:
        """Note a message that is about to be submitted. It `is_next` if the session is idle."""
        self._pending = [*self._pending[-_MOST_PENDING:], [_digest(text), sender]]
        if is_next:
            self.current = sender

    def forget(self, sender: str | None) -> None:
        """Stop expecting this sender's messages, or with `None`, anybody's."""
        if sender is None:
            self._pending = []
        else:
            self._pending = [[digest, who] for digest, who in self._pending if who != sender]

    def expects(self, text: str) -> bool:
        return any(digest == _digest(text) for digest, _ in self._pending)

    def observe(self, event: Event) -> bool:
        """Follow an event of the session, and return whether there is a change to store.

        Somebody who steers a turn, or runs a command beside it, does not take it over.
        """
        match event:
            case core.TurnStarted():
                self._is_in_turn = True
                self._awaits_prompt = True
            case core.TurnEnded():
                self._is_in_turn = False
            case core.RequestStarted():
                self._awaits_prompt = False
            case core.PromptCommitted(core.UserMessage(text, "user")):
                begins_the_turn = self._awaits_prompt
                self._awaits_prompt = False
                return self._take_up(text, takes_over=begins_the_turn)
            case core.CommandStarted(text):
                return self._take_up(text, takes_over=not self._is_in_turn)
        return False

    def _take_up(self, text: str, *, takes_over: bool) -> bool:
        """Returns whether the message was expected."""
        wanted = _digest(text)
        for number, (digest, sender) in enumerate(self._pending):
            if digest == wanted:
                del self._pending[number]
                if takes_over:
                    self.current = sender
                return True
        return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]


@dataclass(frozen=True)
class RoomRecord:
    """One open room's row in the `chats` table, and its messages in the inbox.

    The gateway's database and the session's journal are written separately, so a crash can come
    between the two. This stores enough beside each step for `recover` to tell how far it got: no
    message is submitted twice, and no reply is lost or sent twice.
    """

    store: ChatStore
    key: tuple[str, str]
    """The channel and the room."""
    session: Session
    chat: str
    """Where its replies go."""
    is_private: bool
    """It works in a sender's own folder."""

    def noting(self, **values: object) -> Statement:
        """The statement that sets these columns of the room's row."""
        columns = ", ".join(values)
        marks = ", ?" * len(values)
        changes = ", ".join(f"{name} = excluded.{name}" for name in values)
        insert = f"INSERT INTO chats (channel, chat, {columns}) VALUES (?, ?{marks})"
        return f"{insert} ON CONFLICT DO UPDATE SET {changes}", *self.key, *values.values()

    def up_to_date(self) -> Statement:
        """Notes which conversation this is, and that all of its replies have been posted."""
        return self.noting(conversation=self.session.journal_id, replies=self._replies)

    def handing_over(self, number: int) -> Statement:
        """Notes the place in the session's queue that this message is about to take."""
        ticket = f"{self.session.journal_id} {self.session.queue.next_id}"
        return "UPDATE inbox SET ticket = ? WHERE number = ?", ticket, number

    async def next_message(self) -> sqlite3.Row | None:
        first = "SELECT * FROM inbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        rows = await self.store.run((first, *self.key))
        return rows[0] if rows else None

    async def recover(self, stored: sqlite3.Row) -> tuple[str, list[Statement]]:
        """Prepare a session that has not started to go on from the room's `stored` row.

        Returns what to tell the chat, and what to store with that. No tool call is made again.
        """
        await self._check_handed_over()  # This comes before anything else joins the queue.
        if stored["halted"]:
            text = await self._drop_work(Speakers(stored["speakers"]))
            return text, [self.noting(halted=False)]
        if stored["stopped"] or not stored["busy"]:
            return "", []
        last = next(filter(_is_spoken, reversed(self.session.messages)), None)
        is_answered = isinstance(last, AssistantMessage) and not last.calls
        if is_answered or last is None:
            # No turn was cut short, so what is queued had only to wait for its turn.
            self.session.queue.resume()
        if last is None or stored["conversation"] != self.session.journal_id:
            return "", []
        if is_answered:
            was_sent = self._replies == stored["replies"]
            return ("" if was_sent else last.text), []
        if stored["busy"] > _MOST_RESTARTS:
            return _GIVING_UP, [self.noting(stopped=True)]
        self._continue_turn()
        return _RESUMING, [self.noting(busy=stored["busy"] + 1)]

    def _continue_turn(self) -> None:
        """Have the turn that was cut short go on, with its steers. Its follow-ups stay paused."""
        queue = self.session.queue
        of_the_turn = [
            item for item in queue.items if item.mode == "steer" or item.text == "/retry"
        ]
        if of_the_turn:
            queue.resume(of_the_turn)
        else:
            queue.add("/retry", "follow_up")
            queue.move(queue.items[-1].id, 0)

    async def _drop_work(self, speakers: Speakers) -> str:
        """Clear the goal, and all of the queue that is not from somebody who is still here."""
        for item in self.session.queue.items:
            if not speakers.expects(item.text):
                self.session.queue.delete(item.id)
        goal = self.session.status.goal
        if goal:
            self.session.clear_goal()
        await self.session.saved()
        return f"This goal was cleared when a sender's access changed: {goal}" if goal else ""

    async def _check_handed_over(self) -> None:
        """A crash may have come after the journal had a message, and before the inbox let it go."""
        handed = "SELECT number, ticket FROM inbox WHERE channel = ? AND chat = ? AND ticket != ''"
        for number, ticket in await self.store.run((handed, *self.key)):
            conversation, queue_id = ticket.split(" ")
            is_ours = conversation == self.session.journal_id
            was_queued = is_ours and self.session.queue.next_id > int(queue_id)
            change = "DELETE FROM inbox" if was_queued else "UPDATE inbox SET ticket = NULL"
            await self.store.run((f"{change} WHERE number = ?", number))

    @property
    def _replies(self) -> int:
        return len([each for each in self.session.messages if isinstance(each, AssistantMessage)])


def _is_spoken(message: Message) -> bool:
    """Whether the user, the model or a tool wrote it. The rest are our own notes to the model."""
    return not (isinstance(message, UserMessage) and message.author == "host")
