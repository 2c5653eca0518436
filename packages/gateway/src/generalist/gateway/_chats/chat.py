"""One chat while its session is open: messages going in, and replies and questions coming out."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from generalist import core
from generalist.core import AssistantMessage, Event, StorageError
from generalist.gateway._chats.post import Post
from generalist.gateway._chats.questions import NOT_YOURS, Asked, is_late_answer
from generalist.gateway._chats.settings import GatewaySettings
from generalist.gateway._chats.speakers import Speakers
from generalist.gateway._chats.store import Statement, Store
from generalist.gateway._sessions import Opened
from generalist.gateway._showing import as_plain_text

_MOST_RESTARTS = 3
_MOST_QUEUED = 100
_RESUMING = "The gateway was restarted in the middle of this, and takes it up again."
_GIVING_UP = "The gateway was restarted in the middle of this several times. /retry goes on."
_QUIET = (
    *(core.TextDelta, core.ReasoningDelta, core.ToolOutput, core.Progress),
    *(core.Retrying, core.CompactionEnded),
)


class Chat:
    def __init__(
        self,
        key: tuple[str, str],
        opened: Opened,
        store: Store,
        post: Post,
        limits: GatewaySettings,
    ) -> None:
        self._key, self._store, self._post, self._limits = key, store, post, limits
        self._opened, self._session, self._agent = opened, opened.session, opened.agent
        self._events: deque[Event] = deque()
        self._stirred = asyncio.Event()
        self._asked: Asked | None = None
        self._speakers = Speakers("")
        self._settling: asyncio.Task[None] | None = None

    def stir(self) -> None:
        self._stirred.set()

    async def serve(self, state: sqlite3.Row | None, is_crowded: Callable[[], bool]) -> None:
        """Until it has been idle for long enough, or its place is needed."""
        if state:
            self._speakers.current = state["sender"]
            await self._settle_tickets()  # before anything else takes a place in the queue
            await self._recover(state)
        self._session.subscribe(self._hear)
        self._session.start()
        self._watch()
        try:
            while await self._step(is_crowded):
                pass
        finally:
            if self._settling:
                self._settling.cancel()

    async def _step(self, is_crowded: Callable[[], bool]) -> bool:
        self._stirred.clear()
        while self._events:
            await self._tell(self._events[0])
            self._events.popleft()
        first = "SELECT * FROM inbox WHERE channel = ? AND chat = ? ORDER BY number LIMIT 1"
        if rows := await self._store.run((first, *self._key)):
            await self._take(rows[0])
        elif self._settling and self._settling.done() and not self._events:
            self._settling = None
            await self._store.run(self._noting(busy=0))
        elif self._asked:
            if not await self._wait(self._asked.deadline - time.monotonic()):
                await self._answer(None, "There was no answer in time, which counts as no.")
        elif self._settling:
            await self._stirred.wait()
        else:
            return await self._wait(0 if is_crowded() else self._limits.idle_seconds)
        return True

    async def _wait(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stirred.wait(), seconds)
        return self._stirred.is_set()

    async def _recover(self, state: sqlite3.Row) -> None:
        """Finish what a stop or a crash cut short. No tool call is made again."""
        conversation, queue = self._agent.conversation, self._session.queue
        last = next((m for m in reversed(conversation.messages) if _is_spoken(m)), None)
        if not (state["busy"] and last and state["conversation"] == self._opened.conversation_id):
            return
        if isinstance(last, AssistantMessage) and not last.calls:
            if self._replies != state["replies"]:
                await self._say(last.text, self._noting(replies=self._replies))
        elif state["busy"] > _MOST_RESTARTS:
            await self._say(_GIVING_UP)
        else:
            await self._say(_RESUMING, self._noting(busy=state["busy"] + 1))
            if not any(item.mode == "steer" or item.text == "/retry" for item in queue.items):
                queue.add("/retry", "follow_up")
                queue.move(queue.items[-1].id, 0)

    async def _take(self, message: sqlite3.Row) -> None:
        sender, text, asked = message["sender"], message["text"], self._asked
        taken = "DELETE FROM inbox WHERE number = ?", message["number"]
        if asked and asked.is_for_it(sender, text):
            await self._store.run(taken)
            await self._consider(asked, sender, text)
        elif is_late_answer(text):
            await self._say("That question is no longer open.", taken)
        elif len(self._session.queue.items) >= _MOST_QUEUED and core.kind_of(text) != "command":
            await self._say("The queue is full, so that was not read. See /queue.", taken)
        else:
            await self._submit(message)
            await self._store.run(taken)

    async def _consider(self, asked: Asked, sender: str, text: str) -> None:
        if sender != asked.person:
            return await self._say(NOT_YOURS)
        try:
            answer = asked.answer_in(text)
        except LookupError:
            return await self._say(asked.hint)
        return await self._answer(answer)

    async def _submit(self, message: sqlite3.Row) -> None:
        text, sender = message["text"], message["sender"]
        ticket = f"{self._opened.conversation_id} {self._agent.conversation.next_queue_id}"
        await self._store.run(
            ("UPDATE inbox SET ticket = ? WHERE number = ?", ticket, message["number"]),
            self._noting(conversation=self._opened.conversation_id, sender=sender, busy=1),
        )
        self._speakers.expect(self._agent.gate.redactor().mask(text), sender)
        with suppress(StorageError):  # The session tells of it.
            # There is no shell here, so "!" begins an ordinary message.
            await self._session.submit_durably("\\" * (core.kind_of(text) == "shell") + text)
        self._watch()

    async def _settle_tickets(self) -> None:
        """A crash may have come after the journal had a message, and before the inbox let it go."""
        handed = (
            "SELECT number, ticket FROM inbox WHERE channel = ? AND chat = ? AND ticket NOTNULL"
        )
        for number, ticket in await self._store.run((handed, *self._key)):
            id, place = ticket.split(" ")
            is_ours = id == self._opened.conversation_id
            was_queued = is_ours and self._agent.conversation.next_queue_id > int(place)
            change = "DELETE FROM inbox" if was_queued else "UPDATE inbox SET ticket = NULL"
            await self._store.run((f"{change} WHERE number = ?", number))

    def _watch(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = asyncio.create_task(self._session.settled())
        self._settling.add_done_callback(lambda _: self.stir())

    def _hear(self, event: Event) -> None:
        if not isinstance(event, _QUIET):
            self._events.append(event)
            self.stir()

    async def _tell(self, event: Event) -> None:
        self._speakers.observe(event)
        match event:
            case core.ConversationOpened():
                id = self._opened.conversation_id
                await self._store.run(self._noting(conversation=id, replies=self._replies))
            case core.ReplyCommitted(reply) if not reply.calls:
                await self._say(reply.text, self._noting(replies=self._replies))
            case core.TurnEnded(outcome, _, reason):
                await self._say("" if outcome == "done" else reason or f"The turn was {outcome}.")
            case core.TextAsked(id, secret=True):
                self._session.answer(id, None)
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                self._asked = Asked(event, self._speakers.current, self._limits.answer_seconds)
                await self._say(str(self._asked))
            case core.QuestionClosed():
                self._asked = None
            case _:
                await self._say(as_plain_text(event))

    async def _answer(self, answer: str | None, remark: str = "") -> None:
        if asked := self._asked:
            self._asked = None
            await self._say(remark)
            self._session.answer(asked.id, answer)

    async def _say(self, text: str, *also: Statement) -> None:
        await self._post.send(self._key[1], self._agent.gate.redactor().mask(text), *also)

    def _noting(self, **values: object) -> Statement:
        columns, marks = ", ".join(values), ", ?" * len(values)
        changes = ", ".join(f"{name} = excluded.{name}" for name in values)
        insert = f"INSERT INTO chats (channel, chat, {columns}) VALUES (?, ?{marks})"
        return f"{insert} ON CONFLICT DO UPDATE SET {changes}", *self._key, *values.values()

    @property
    def _replies(self) -> int:
        return sum(isinstance(m, AssistantMessage) for m in self._agent.conversation.messages)


def _is_spoken(message: core.Message) -> bool:
    return not (isinstance(message, core.UserMessage) and message.author == "host")
