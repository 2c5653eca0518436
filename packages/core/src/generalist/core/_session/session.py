"""The controller: front ends send it intents and draw its events, and hold no rule themselves."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from generalist.core._commands.catalogue import COMMANDS, parse_command
from generalist.core._commands.completion import Completion, complete
from generalist.core._errors import CommandError, GeneralistError, StorageError
from generalist.core._events import Event, EventListener, Notice, TurnEnded
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import QueueItem
from generalist.core._log.storage import Archive, Resumed
from generalist.core._loop.agent import Agent
from generalist.core._loop.requests import overhead
from generalist.core._messages import UserMessage
from generalist.core._session.controls import Controls
from generalist.core._session.events import BusyChanged, CommandStarted, DraftRestored
from generalist.core._session.files import FileSearch
from generalist.core._session.goal import CONTINUE, PAUSED
from generalist.core._session.lines import kind_of
from generalist.core._session.models import ModelSource
from generalist.core._session.queue import Queue
from generalist.core._session.worker import Job, Worker
from generalist.core._tools.tool import StatefulTool, Tool

_NOT_QUEUED = 0


@dataclass(frozen=True, slots=True)
class Status:
    """What a header or status line shows."""

    provider: str
    model: str
    policy: str
    busy: bool
    goal: str
    goal_paused: bool
    context_tokens: int
    context_window: int
    code_mode: bool
    tool_count: int
    """The bridges in code mode, and otherwise the tools."""
    remembered_decisions: int
    conversation_id: str
    """Empty until there is something to store."""
    cwd: Path


class Session:
    """Owns an agent's queue, goal, questions and commands. Closing it closes all it was given.

    It works on `resumed`, or else on what the agent's conversation holds. An event that tells of
    a change is sent only once that change is on disk. Of the `user_tools`, `bash` runs
    `!commands`, and `glob` and `grep` search files.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        archive: Archive | None = None,
        resumed: Resumed | None = None,
        models: ModelSource | None = None,
        user_tools: Iterable[Tool] = (),
        cwd: Path | None = None,
    ) -> None:
        self._agent, self._archive, self._resumed = agent, archive, resumed
        self._user_tools = {tool.spec.name: tool for tool in user_tools}
        self._worker = Worker(self._next_job, lambda busy: self._emit(BusyChanged(busy)))
        self._controls = Controls(
            agent, archive, models, self._user_tools, cwd or Path.cwd(), self._worker.wake
        )
        self._emit = self._controls.emit
        self._early_warnings: list[str] = []
        self._unqueued: QueueItem | None = None
        self._turn_is_next = self._started = self._closing = False
        if resumed:
            agent.conversation = Conversation(resumed.entries, resumed.journal)
            self._controls.adopt(resumed)
        elif archive:
            agent.conversation = self._controls.shelf.new(agent.conversation.snapshot())

    @property
    def queue(self) -> Queue:
        return self._controls.queue

    @property
    def files(self) -> FileSearch:
        return self._controls.files

    @property
    def failed_prompt(self) -> str:
        """The prompt of the latest turn, if that turn did not reach an answer."""
        return self._controls.turns.failed_prompt

    @property
    def status(self) -> Status:
        agent, goal = self._agent, self._controls.goal
        specs = [tool.spec for tool in agent.tools]
        bridges = sum(len(spec.bridges) for spec in specs)
        remembered = agent.gate.permissions
        return Status(
            provider=agent.provider.name,
            model=agent.provider.model,
            policy=agent.gate.policy,
            busy=self._worker.busy,
            goal=goal.objective,
            goal_paused=bool(goal.objective) and goal.paused,
            context_tokens=agent.conversation.tokens(overhead(agent.system, specs)),
            context_window=agent.context.window,
            code_mode=bool(bridges),
            tool_count=bridges or len(specs),
            remembered_decisions=len(remembered.by_name)
            + sum(remembered.exact_input_counts.values()),
            conversation_id=self._controls.shelf.id,
            cwd=self._controls.cwd,
        )

    def subscribe(self, listener: EventListener) -> None:
        """Have every event sent to `listener`, on the event loop."""
        self._controls.outbox.listeners.append(listener)

    def start(self, *, attended: bool = True) -> None:
        """Announce the conversation, and take up its queue and goal.

        If `attended`, the gate's questions and those of commands come as events, to `answer`.
        Otherwise the gate keeps its handler, and commands take their questions as cancelled.
        """
        if attended:
            self._controls.ask.attended = True
            self._agent.gate.handler = self._controls.ask.permit
        self._started = True
        self._controls.shelf.announce(self._resumed)
        for text in self._early_warnings:
            self.warn(text)
        if self.queue.items or self._controls.goal.active:
            work = "queue" if self.queue.items else "goal"
            self._emit(Notice(f"Taking up the {work} that this conversation was left with."))
        elif self.status.goal_paused:
            self._emit(Notice(PAUSED))
        self._worker.wake()

    def submit(self, line: str, *, follow_up: bool = False) -> None:
        """Take a prompt, a `/command` or a `!command`, and run it now or queue it.

        During a turn a prompt steers it, unless it is a `follow_up`.
        """
        if not self._started:
            raise RuntimeError("Call start() first, or use run() for a single turn.")
        line = self._controls.clean(line)
        if not line.strip() or (kind_of(line) == "command" and self._settle_command(line)):
            return
        if kind_of(line) == "prompt":
            self._controls.goal.resume()
        if self._worker.busy or self._closing or self.queue.items:
            in_turn = self._turn_is_next or self._controls.turns.running
            # What is typed after /clear or /model is meant for the state that they leave.
            follow_up |= any(kind_of(item.text) != "prompt" for item in self.queue.items)
            self.queue.add(line, "steer" if in_turn and not follow_up else "follow_up")
        else:
            self._controls.turns.went_wrong = False
            self._unqueued = QueueItem(_NOT_QUEUED, line, "follow_up")
        self._worker.wake()

    async def run(self, prompt: str, *, piped: str = "") -> TurnEnded:
        """Take one turn in a session that was not started, leaving the queue and goal waiting.

        Nothing is read as a command. `piped` follows the prompt, and no `@` in it names a file.
        Raises as `Agent.run` does.
        """
        if self._started:
            raise RuntimeError("This session has been started, so use submit().")
        prompt, piped = self._controls.clean(prompt), self._controls.clean(piped)
        self._controls.goal.paused = True
        self._controls.shelf.mention_copy(self._resumed)
        self._resumed = None
        try:
            message = await self._controls.turns.compose(prompt)
            message = replace(message, text="\n\n".join(filter(None, [prompt, piped])))
            return await self._controls.turns.take(message, steerable=False)
        finally:
            await self._controls.outbox.drain()

    def interrupt(self) -> None:
        """Stop the running turn or command, and pause the goal. The queue then goes on."""
        if self._worker.busy:
            self._controls.goal.pause()
        self._worker.interrupt()

    def warn(self, text: str) -> None:
        """Tell the user of something that happened outside the session, once it has started."""
        if self._started:
            self._emit(Notice(text, "warning"))
        else:
            self._early_warnings.append(text)

    def answer(self, question_id: int, answer: str | None) -> None:
        """Answer the open question. A late answer changes nothing."""
        self._controls.ask.answer(question_id, answer)

    async def complete(self, text: str) -> Sequence[Completion]:
        """Ways to go on from `text`, the input up to the cursor: commands, names and `@` paths."""
        return await complete(self._controls, COMMANDS, text)

    async def input_history(self) -> Sequence[str]:
        """What was given to `remember_input` in this scope, oldest first."""
        with suppress(StorageError):
            return await self._archive.inputs() if self._archive else ()
        return ()

    def remember_input(self, line: str) -> None:
        if self._archive and (journal := self._agent.conversation.journal) and line.strip():
            self._archive.remember_input(self._controls.clean(line), journal.id)

    async def settled(self) -> None:
        """Wait until nothing is running, the queue is empty and the goal is done or paused."""
        await self._worker.settled()
        await self._controls.outbox.drain()

    async def aclose(self) -> None:
        """Interrupt any work. The queue and goal stay in the journal for the next start."""
        self._closing = True
        self._worker.stop()
        async with AsyncExitStack() as closing:
            for tool in self._user_tools.values():
                if isinstance(tool, StatefulTool):
                    closing.push_async_callback(tool.aclose)
            closing.push_async_callback(self._agent.aclose)
            closing.push_async_callback(self._controls.shelf.aclose)
            await self.settled()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def _settle_command(self, line: str) -> bool:
        """Deal with a command that is mistyped or need not wait. Returns whether it was one."""
        try:
            command, _ = parse_command(line)
        except CommandError as error:
            self._emit(Notice(str(error), "error"))
            return True
        if command.immediate:
            self._worker.aside(self._reporting(self._run_command(line)))
        return command.immediate

    def _next_job(self) -> Job | None:
        # Steers that outlived their turn go first, and so still enter together.
        waiting = sorted(self.queue.ready, key=lambda item: item.mode != "steer")
        item, self._unqueued = self._unqueued or next(iter(waiting), None), None
        self._turn_is_next = kind_of(item.text) == "prompt" if item else self._goal_is_next
        if item:
            return self._reporting(self._deliver(item))
        return self._reporting(self._turn(CONTINUE)) if self._turn_is_next else None

    @property
    def _goal_is_next(self) -> bool:
        return self._controls.goal.active and not self.queue.items

    async def _deliver(self, item: QueueItem) -> None:
        kind = kind_of(item.text)
        if kind == "prompt":
            return await self._deliver_prompt(item)
        if item.id != _NOT_QUEUED:
            if self.queue.get(item.id) != item:
                return None
            # Off the queue and on disk first, so that a crash cannot make it run twice.
            self.queue.delete(item.id)
            if kind == "shell" and self._controls.turns.went_wrong:
                # The model can see what went wrong before a follow-up. A shell command cannot.
                self._emit(
                    Notice("The turn did not finish, so its !command was not run.", "warning")
                )
                return self._emit(DraftRestored(item.text))
            with suppress(StorageError):
                await self._agent.conversation.saved()
        if kind == "shell":
            return await self._controls.turns.run_shell(item.text)
        return await self._run_command(item.text)

    async def _deliver_prompt(self, item: QueueItem) -> None:
        try:
            message = await self._controls.turns.compose(item.text, item.id or None)
        except BaseException:
            if self._closing and item.id == _NOT_QUEUED:
                self.queue.add(item.text, "follow_up")
            elif not self._closing:
                self._emit(DraftRestored(self.queue.restore(item.id) or item.text))
            raise
        if item.id == _NOT_QUEUED or self.queue.get(item.id) == item:
            await self._turn(message)

    async def _turn(self, message: UserMessage) -> None:
        with suppress(GeneralistError):  # `TurnEnded` has told of it
            await self._controls.turns.take(message)

    async def _run_command(self, line: str) -> None:
        command, argument = parse_command(line)
        self._emit(CommandStarted(line.strip()))
        answer = await command.run(self._controls, argument)
        if answer is not None:
            self._emit(answer if isinstance(answer, Event) else Notice(answer))
        self._worker.wake()

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except GeneralistError as error:
            self._emit(Notice(str(error), "error"))
        except Exception as error:
            self._controls.goal.pause()
            self._emit(Notice(f"That failed unexpectedly: {error!r}", "error"))
            problem = {"message": "A session's job failed", "exception": error}
            asyncio.get_running_loop().call_exception_handler(problem)
