"""One room while its session is open: messages going in, and replies and questions coming out."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from generalist import core
from generalist.core import (
    Connection,
    Event,
    Extension,
    NumberedEvent,
    Session,
    SlashCommand,
    StorageError,
    UserMessage,
)
from generalist.core._internal import Question, kind_of
from generalist.gateway._channels.kinds import GatewaySettings
from generalist.gateway._chats.outbox import ChatOutbox
from generalist.gateway._chats.questions import OpenQuestion, code_in, is_safe_for_a_private_sender
from generalist.gateway._chats.room_record import RoomRecord, Speakers
from generalist.gateway._chats.store import Statement
from generalist.gateway._showing import as_plain_text

_MOST_QUEUED = 100
_TYPING_SECONDS = 4  # Telegram shows the sign for five.
_NOT_THEIRS_TO_ALLOW = "That call could reach beyond your folder, so you cannot allow it."
_NEVER_SHOWN = (
    *(core.TextDelta, core.ReasoningDelta, core.ToolOutput, core.Progress),
    *(core.Retrying, core.CompactionEnded, core.StatusReported),
)
# The commands that work in a chat. Any other, such as an extension's, is refused there.
COMMANDS = (
    *("/help", "/status", "/stop", "/later", "/retry", "/compact"),
    *("/goal", "/goal show", "/goal clear"),
    *("/queue", "/queue delete", "/queue resume", "/queue clear"),
    *("/sessions", "/clear", "/resume", "/fork", "/save", "/load"),
    *("/history", "/history list", "/history search", "/history show", "/history forget"),
    *("/context", "/usage", "/usage show", "/cost", "/tools", "/tools search", "/tools show"),
    *("/todo", "/todo clear", "/ps", "/ps stop"),
    *("/remember", "/notes", "/notes edit", "/notes remove"),
    *("/kernel", "/kernel status", "/kernel restart", "/skills", "/skill"),
)
# These read other people's conversations, or change what other sessions are told.
DISABLED_TOOLS = ("archive", "propose_lesson", "draft_skill")


class Room:
    """Connects one room's inbox and outbox to its session, for as long as that is open.

    One loop does everything, a step at a time: it passes on the session's events, takes the next
    message from the inbox, or waits. So what is stored about the room always follows the order in
    which things happened. Only finished replies are sent, since a chat cannot stream.
    """

    def __init__(self, record: RoomRecord, outbox: ChatOutbox, limits: GatewaySettings) -> None:
        self._record = record
        self._store = record.store
        self._outbox = outbox
        self._limits = limits
        self._session = record.session
        self._connection: Connection
        self._events: deque[Event] = deque()
        self._woken = asyncio.Event()
        self._question: OpenQuestion | None = None
        self._past_codes: deque[str] = deque(maxlen=100)
        self._speakers = Speakers()
        self._held_text: list[str] = []
        """What the model said beside its calls. It goes with the next reply or question."""
        self._settling: asyncio.Task[None] | None = None
        """It ends once the session is idle, and is `None` once the room has stored that."""
        self._typing: asyncio.Task[None] | None = None

    def wake(self) -> None:
        """Have the loop look again for something to do, such as a message in the inbox."""
        self._woken.set()

    def current_sender(self) -> str:
        """The person whose request the session is working on."""
        return self._speakers.current

    async def serve(self, stored: sqlite3.Row | None, is_crowded: Callable[[], bool]) -> None:
        """Go on from the room's `stored` row, until it is idle for long, or idle and crowded."""
        text = ""
        changes: list[Statement] = []
        was_working = False
        if stored:
            text, changes = await self._record.recover(stored)
            self._speakers = Speakers(stored["speakers"])
            was_working = stored["busy"] and not stored["stopped"]
        await self._say(text, *changes, self._record.up_to_date())
        # To its people, a room is never closed, so they must not see the notices with which a
        # session starts. Once nothing waits for the disk, `start` sends those before it returns,
        # and so before the room attaches.
        with suppress(StorageError):
            await self._session.saved()
        await self._session.settled()
        self._session.start(pause_goal=not was_working)
        self._connection = self._session.attach(self._hear)
        self._watch_for_idle()
        try:
            while await self._step(is_crowded):
                pass
        finally:
            if self._settling:
                self._settling.cancel()
            self._stop_typing()
            self._connection.detach()

    async def _step(self, is_crowded: Callable[[], bool]) -> bool:
        """Do the next thing, or wait for one. Returns false once the room should close."""
        self._woken.clear()
        while self._events:
            await self._pass_on(self._events.popleft())
        if message := await self._record.next_message():
            await self._take(message)
        elif self._settling and self._settling.done() and not self._events:
            self._settling = None
            await self._store.run(self._record.noting(busy=0))
        elif self._question:
            if not await self._wait(self._question.deadline - time.monotonic()):
                await self._answer(None, "There was no answer in time, which counts as no.")
        elif self._settling:
            await self._woken.wait()
        else:
            return await self._wait(0 if is_crowded() else self._limits.idle_seconds)
        return True

    async def _wait(self, seconds: float) -> bool:
        """Returns whether the room was woken in that time."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), seconds)
        return self._woken.is_set()

    async def _take(self, message: sqlite3.Row) -> None:
        sender = message["sender"]
        text = message["text"]
        question = self._question
        remove_from_inbox = "DELETE FROM inbox WHERE number = ?", message["number"]
        is_prompt = kind_of(text) != "command"
        if question and question.is_answered_by(sender, text):
            await self._store.run(remove_from_inbox)
            await self._take_answer(question, sender, text)
        elif code_in(text) in self._past_codes:
            await self._say("That question is no longer open.", remove_from_inbox)
        elif is_prompt and len(self._session.queue.items) >= _MOST_QUEUED:
            await self._say(
                "The queue is full, so that was not read. See /queue.", remove_from_inbox
            )
        else:
            await self._submit(message, is_prompt=is_prompt)
            hint = ""
            if question and is_prompt and sender == question.person:
                hint = question.hint
            await self._say(hint, remove_from_inbox)

    async def _take_answer(self, question: OpenQuestion, sender: str, text: str) -> None:
        if sender != question.person:
            await self._say("Only the person who was asked can answer that.")
            return
        try:
            answer = question.answer_in(text)
        except LookupError:
            code = code_in(text)
            if code and code not in self._past_codes:
                question.guesses_left -= 1
            if question.guesses_left:
                await self._say(question.hint)
            else:
                await self._answer(None, "Too many codes were wrong, which counts as no.")
        else:
            await self._answer(answer)

    async def _submit(self, message: sqlite3.Row, *, is_prompt: bool) -> None:
        text = message["text"]
        record = self._record
        masked = self._session.mask(text)
        self._speakers.expect(masked, message["sender"], is_next=not self._session.status.busy)
        changes = [
            record.handing_over(message["number"]),
            record.noting(speakers=str(self._speakers), busy=1),
        ]
        if is_prompt:
            changes.append(record.noting(stopped=False))
        await self._store.run(*changes)
        if kind_of(text) == "shell":
            text = f"\\{text}"  # There is no shell here, so "!" begins an ordinary message.
        with suppress(StorageError):  # The session tells of it.
            await self._session.submit_durably(text)
        self._watch_for_idle()

    def _watch_for_idle(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = asyncio.create_task(self._connection.ask(core.WaitUntilSettled()))
        self._settling.add_done_callback(lambda _: self.wake())

    def _hear(self, numbered: NumberedEvent) -> None:
        if not isinstance(numbered.event, _NEVER_SHOWN):
            self._events.append(numbered.event)
            self.wake()

    async def _pass_on(self, event: Event) -> None:
        record = self._record
        if self._speakers.observe(event):
            await self._store.run(record.noting(speakers=str(self._speakers)))
        if isinstance(event, core.TurnEnded):
            self._stop_typing()
        match event:
            case core.ConversationOpened():
                await self._store.run(record.up_to_date(), record.noting(stopped=True))
            case core.TurnStarted():
                self._typing = self._typing or asyncio.create_task(self._keep_typing())
                await self._store.run(record.noting(stopped=False))
            case core.ReplyCommitted(reply) if reply.calls:
                self._held_text.append(reply.text)
            case core.ReplyCommitted(reply):
                await self._say(self._after_held_text(reply.text), record.up_to_date())
            case core.TurnEnded(outcome, _, reason) if outcome != "done":
                ending = self._after_held_text(reason or f"The turn was {outcome}.")
                await self._say(ending, record.noting(stopped=True))
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                await self._ask(event)
            case core.QuestionClosed():
                self._question = None
            case _:
                await self._say(as_plain_text(event))

    async def _keep_typing(self) -> None:
        while True:
            if not self._question:
                await self._outbox.show_typing(self._record.chat)
            await asyncio.sleep(_TYPING_SECONDS)

    def _stop_typing(self) -> None:
        if self._typing:
            self._typing.cancel()
            self._typing = None

    async def _ask(self, question: Question) -> None:
        if isinstance(question, core.TextAsked) and question.secret:
            self._connection.send(core.Answer(question.id, None))
            return
        if self._record.is_private and not is_safe_for_a_private_sender(question):
            await self._say(self._after_held_text(_NOT_THEIRS_TO_ALLOW))
            self._connection.send(core.Answer(question.id, None))
            return
        self._question = OpenQuestion(
            question, self._speakers.current, self._limits.answer_seconds, self._outbox.code_digits
        )
        self._past_codes.extend(self._question.codes)
        # They are two messages, so that the model's words cannot pass for part of the question.
        await self._say(self._after_held_text(""))
        await self._say(str(self._question))

    def _after_held_text(self, text: str) -> str:
        texts = [*self._held_text, text]
        self._held_text = []
        return "\n\n".join(filter(str.strip, texts))

    async def _answer(self, answer: str | None, remark: str = "") -> None:
        question = self._question
        if question:
            self._question = None
            await self._say(remark)
            self._connection.send(core.Answer(question.id, answer))

    async def _say(self, text: str, *also: Statement) -> None:
        """Send `text`, if there is any, and store `also` in the same transaction."""
        masked = self._session.mask(text) if text else ""
        await self._outbox.send(self._record.chat, masked, *also)


class ChatExtension(Extension):
    """Tells the model that it is in a chat, and adds commands for what a terminal does by keys."""

    session: Session
    """It is set once the session that has this extension is open."""

    def instructions(self, window: int) -> str:
        return "The user is in a chat that shows plain text. Be brief, and write no Markdown."

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("/status", "Show the model and the policy", self._status, immediate=True),
            SlashCommand("/stop", "Stop the running turn", self._stop, immediate=True),
            SlashCommand("/later TASK", "Queue a task, and do not steer with it", self._later),
            SlashCommand(
                "/sessions [ID]",
                "List this chat's conversations, or read one",
                self._sessions,
                immediate=True,
            ),
        )

    async def _status(self, _: str) -> str:
        status = self.session.status
        state = "Working" if status.busy else "Idle"
        return f"{state}, on {status.provider} {status.model}, under the {status.policy} policy."

    async def _stop(self, _: str) -> str | None:
        if not self.session.status.busy:
            return "Nothing is running."
        self.session.interrupt()
        return None

    async def _later(self, task: str) -> UserMessage:
        return UserMessage(task)

    async def _sessions(self, id: str) -> None:
        self.session.submit(f"/history show {id}" if id else "/history")
