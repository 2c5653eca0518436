"""One room while its session is open: messages going in, and replies and questions coming out."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from generalist import core
from generalist.core import Event, Extension, Session, SlashCommand, StorageError, UserMessage
from generalist.core._internal import Question, kind_of
from generalist.gateway._channels.kinds import GatewaySettings
from generalist.gateway._chats.outbox import Outbox
from generalist.gateway._chats.questions import OpenQuestion, code_in, is_safe_for_a_private_sender
from generalist.gateway._chats.room_record import RoomRecord, Speakers
from generalist.gateway._chats.store import Statement
from generalist.gateway._showing import as_plain_text

_MOST_QUEUED = 100
_NOT_THEIRS_TO_ALLOW = "That call could reach beyond your folder, so you cannot allow it."
_QUIET = (
    *(core.TextDelta, core.ReasoningDelta, core.ToolOutput, core.Progress),
    *(core.Retrying, core.CompactionEnded),
)
# By name, so that a new command, or an extension's, is out until somebody decides otherwise.
COMMANDS = (
    *("/help", "/status", "/stop", "/later", "/retry", "/compact"),
    *("/goal", "/goal show", "/goal clear"),
    *("/queue", "/queue delete", "/queue resume", "/queue clear"),
    *("/sessions", "/clear", "/resume", "/fork", "/save", "/load"),
    *("/history", "/history list", "/history search", "/history show", "/history forget"),
    *("/context", "/usage", "/usage show", "/cost", "/tools", "/tools search", "/tools show"),
    *("/todo", "/todo clear", "/notes", "/ps", "/ps stop"),
    *("/kernel", "/kernel status", "/kernel restart", "/skills", "/skill"),
)
# These read other people's conversations, or change what other sessions are told.
DISABLED_TOOLS = ("archive", "propose_lesson", "draft_skill")


class Room:
    def __init__(self, record: RoomRecord, outbox: Outbox, limits: GatewaySettings) -> None:
        self._record = record
        self._store = record.store
        self._outbox = outbox
        self._limits = limits
        self._session = record.opened.session
        self._agent = record.opened.agent
        self._events: deque[Event] = deque()
        self._woken = asyncio.Event()
        self._asked: OpenQuestion | None = None
        self._codes: deque[str] = deque(maxlen=100)
        self._speakers = Speakers()
        self._asides: list[str] = []
        """What the model said beside its calls. It goes with the next reply or question."""
        self._settling: asyncio.Task[None] | None = None
        if planning := record.opened.planning:
            planning.sender = lambda: self._speakers.current

    def wake(self) -> None:
        self._woken.set()

    async def serve(self, state: sqlite3.Row | None, is_crowded: Callable[[], bool]) -> None:
        """Until it has been idle for long enough, or its place is needed."""
        text, notes = await self._record.recover(state) if state else ("", [])
        self._speakers = Speakers(state["speakers"] if state else None)
        await self._say(text, *notes, self._record.up_to_date())
        with suppress(StorageError):
            await self._agent.conversation.saved()
        await self._session.settled()  # Events of the start would queue behind any that are held.
        # The chat has not been away, so it is not told of the start, and a goal stays as it was.
        self._session.start(pause_goal=not state or not state["busy"] or bool(state["stopped"]))
        self._session.subscribe(self._hear)
        self._watch()
        try:
            while await self._step(is_crowded):
                pass
        finally:
            if self._settling:
                self._settling.cancel()

    async def _step(self, is_crowded: Callable[[], bool]) -> bool:
        self._woken.clear()
        while self._events:
            await self._tell(self._events.popleft())
        if message := await self._record.next_message():
            await self._take(message)
        elif self._settling and self._settling.done() and not self._events:
            self._settling = None
            await self._store.run(self._record.noting(busy=0))
        elif self._asked:
            if not await self._wait(self._asked.deadline - time.monotonic()):
                await self._answer(None, "There was no answer in time, which counts as no.")
        elif self._settling:
            await self._woken.wait()
        else:
            return await self._wait(0 if is_crowded() else self._limits.idle_seconds)
        return True

    async def _wait(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), seconds)
        return self._woken.is_set()

    async def _take(self, message: sqlite3.Row) -> None:
        sender = message["sender"]
        text = message["text"]
        asked = self._asked
        taken = "DELETE FROM inbox WHERE number = ?", message["number"]
        is_prompt = kind_of(text) != "command"
        if asked and asked.is_answered_by(sender, text):
            await self._store.run(taken)
            await self._consider(asked, sender, text)
        elif code_in(text) in self._codes:
            await self._say("That question is no longer open.", taken)
        elif is_prompt and len(self._session.queue.items) >= _MOST_QUEUED:
            await self._say("The queue is full, so that was not read. See /queue.", taken)
        else:
            await self._submit(message, is_prompt=is_prompt)
            is_held_up = asked and is_prompt and sender == asked.person
            await self._say(asked.hint if asked and is_held_up else "", taken)

    async def _consider(self, asked: OpenQuestion, sender: str, text: str) -> None:
        if sender != asked.person:
            return await self._say("Only the person who was asked can answer that.")
        try:
            answer = asked.answer_in(text)
        except LookupError:
            return await self._say(asked.hint)
        return await self._answer(answer)

    async def _submit(self, message: sqlite3.Row, *, is_prompt: bool) -> None:
        text = message["text"]
        record = self._record
        masked = self._agent.gate.redactor().mask(text)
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
        self._watch()

    def _watch(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = asyncio.create_task(self._session.settled())
        self._settling.add_done_callback(lambda _: self.wake())

    def _hear(self, event: Event) -> None:
        if not isinstance(event, _QUIET):
            self._events.append(event)
            self.wake()

    async def _tell(self, event: Event) -> None:
        record = self._record
        if self._speakers.observe(event):
            await self._store.run(record.noting(speakers=str(self._speakers)))
        match event:
            case core.ConversationOpened():
                await self._store.run(record.up_to_date(), record.noting(stopped=True))
            case core.TurnStarted():
                await self._store.run(record.noting(stopped=False))
            case core.ReplyCommitted(reply) if reply.calls:
                self._asides.append(reply.text)
            case core.ReplyCommitted(reply):
                await self._say(self._after_asides(reply.text), record.up_to_date())
            case core.TurnEnded(outcome, _, reason) if outcome != "done":
                ending = self._after_asides(reason or f"The turn was {outcome}.")
                await self._say(ending, record.noting(stopped=True))
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                await self._ask(event)
            case core.QuestionClosed():
                self._asked = None
            case _:
                await self._say(as_plain_text(event))

    async def _ask(self, question: Question) -> None:
        if isinstance(question, core.TextAsked) and question.secret:
            return self._session.answer(question.id, None)
        if self._record.is_private and not is_safe_for_a_private_sender(question):
            await self._say(self._after_asides(_NOT_THEIRS_TO_ALLOW))
            return self._session.answer(question.id, None)
        self._asked = OpenQuestion(question, self._speakers.current, self._limits.answer_seconds)
        self._codes.extend(self._asked.codes)
        # Apart, so that the model's words cannot pass for part of the question.
        await self._say(self._after_asides(""))
        return await self._say(str(self._asked))

    def _after_asides(self, text: str) -> str:
        texts = [*self._asides, text]
        self._asides = []
        return "\n\n".join(filter(str.strip, texts))

    async def _answer(self, answer: str | None, remark: str = "") -> None:
        if asked := self._asked:
            self._asked = None
            await self._say(remark)
            self._session.answer(asked.id, answer)

    async def _say(self, text: str, *also: Statement) -> None:
        masked = text and self._agent.gate.redactor().mask(text)
        await self._outbox.send(self._record.chat, masked, *also)


class ChatExtension(Extension):
    session: Session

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
