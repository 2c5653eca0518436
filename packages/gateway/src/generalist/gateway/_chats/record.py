"""What is stored of one chat, and taking its work up again after a stop or a crash."""

import sqlite3
from dataclasses import dataclass

from generalist.core import AssistantMessage, Message, UserMessage
from generalist.core._internal import GoalSet
from generalist.gateway._chats.speakers import Speakers
from generalist.gateway._chats.store import Statement, Store
from generalist.gateway._sessions import Opened

_MOST_RESTARTS = 3
_RESUMING = "The gateway was restarted in the middle of this, and takes it up again."
_GIVING_UP = "The gateway was restarted in the middle of this several times. /retry goes on."


@dataclass(frozen=True)
class Record:
    store: Store
    key: tuple[str, str]
    """The channel and the room."""
    opened: Opened
    chat: str
    """Where its replies go."""
    is_private: bool
    """It works in a sender's own folder."""

    def noting(self, **values: object) -> Statement:
        columns = ", ".join(values)
        marks = ", ?" * len(values)
        changes = ", ".join(f"{name} = excluded.{name}" for name in values)
        insert = f"INSERT INTO chats (channel, chat, {columns}) VALUES (?, ?{marks})"
        return f"{insert} ON CONFLICT DO UPDATE SET {changes}", *self.key, *values.values()

    def up_to_date(self) -> Statement:
        """Notes which conversation this is, and that all of its replies have been posted."""
        return self.noting(conversation=self.opened.conversation_id, replies=self._replies)

    def handing_over(self, number: int) -> Statement:
        """Notes the place in the session's queue that this message is about to take."""
        ticket = f"{self.opened.conversation_id} {self.opened.agent.conversation.next_queue_id}"
        return "UPDATE inbox SET ticket = ? WHERE number = ?", ticket, number

    async def next_message(self) -> sqlite3.Row | None:
        first = "SELECT * FROM inbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        return next(iter(await self.store.run((first, *self.key))), None)

    async def recover(self, state: sqlite3.Row) -> tuple[str, list[Statement]]:
        """What to tell the chat, and to store with that. No tool call is made again."""
        await self._settle_tickets()  # before anything else takes a place in the queue
        if state["halted"]:
            return await self._drop_work(Speakers(state["speakers"])), [self.noting(halted=False)]
        conversation = self.opened.agent.conversation
        queue = self.opened.session.queue
        last = next(filter(_is_spoken, reversed(conversation.messages)), None)
        is_same = state["conversation"] == self.opened.conversation_id
        if state["stopped"] or not state["busy"]:
            return "", []
        is_answered = isinstance(last, AssistantMessage) and not last.calls
        if is_answered or not last:
            queue.resume()  # No turn was cut short, and every message comes by way of the queue.
        if not (last and is_same):
            return "", []
        if is_answered:
            return last.text * (self._replies != state["replies"]), []
        if state["busy"] > _MOST_RESTARTS:
            return _GIVING_UP, [self.noting(stopped=True)]
        # The turn goes on with its steers. What was to follow it stays paused.
        if of_turn := [i for i in queue.items if i.mode == "steer" or i.text == "/retry"]:
            queue.resume(of_turn)
        else:
            queue.add("/retry", "follow_up")
            queue.move(queue.items[-1].id, 0)
        return _RESUMING, [self.noting(busy=state["busy"] + 1)]

    async def _drop_work(self, speakers: Speakers) -> str:
        """Clear the goal, and all of the queue that is not from somebody who is still here."""
        conversation = self.opened.agent.conversation
        queue = self.opened.session.queue
        for item in queue.items:
            if not speakers.expects(item.text):
                queue.delete(item.id)
        if goal := conversation.goal:
            conversation.add(GoalSet(""))
        await conversation.saved()
        return goal and f"This goal was cleared when a sender's access changed: {goal}"

    async def _settle_tickets(self) -> None:
        """A crash may have come after the journal had a message, and before the inbox let it go."""
        handed = "SELECT number, ticket FROM inbox WHERE channel = ? AND chat = ? AND ticket != ''"
        for number, ticket in await self.store.run((handed, *self.key)):
            id, place = ticket.split(" ")
            is_ours = id == self.opened.conversation_id
            was_queued = is_ours and self.opened.agent.conversation.next_queue_id > int(place)
            change = "DELETE FROM inbox" if was_queued else "UPDATE inbox SET ticket = NULL"
            await self.store.run((f"{change} WHERE number = ?", number))

    @property
    def _replies(self) -> int:
        messages = self.opened.agent.conversation.messages
        return sum(isinstance(message, AssistantMessage) for message in messages)


def _is_spoken(message: Message) -> bool:
    return not (isinstance(message, UserMessage) and message.author == "host")
