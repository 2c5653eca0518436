"""The controller. Front ends send it intents and draw its events, and hold no rule themselves."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from generalist.core._errors import PermissionDenied, StorageError
from generalist.core._events import EventListener, Notice, TurnEnded, UsageReported
from generalist.core._extensions.toolset import Toolset
from generalist.core._gate.permissions import Decision
from generalist.core._gate.policies import Policy
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._log.storage import Archive, Resumed
from generalist.core._loop.agent import Agent
from generalist.core._loop.guidance import AnswerFormat, Guidance
from generalist.core._loop.prefix import overhead
from generalist.core._messages import JsonObject, Message, ToolResult, UserMessage
from generalist.core._protocol import intents
from generalist.core._protocol.events import (
    ChangesShown,
    DraftRestored,
    PermissionAsked,
    Status,
    TableShown,
)
from generalist.core._protocol.intents import Completion, Intent, Query
from generalist.core._protocol.lines import as_prompt, kind_of
from generalist.core._protocol.state import NumberedEvent, SessionState
from generalist.core._session.attachments import PdfReader
from generalist.core._session.clients import Clients, Connection
from generalist.core._session.commands.catalogue import offered_table, prompt_of
from generalist.core._session.commands.command import complete
from generalist.core._session.commands.diff import list_changes
from generalist.core._session.extensions import SessionHooks
from generalist.core._session.file_search import FileSearch
from generalist.core._session.goal import PAUSED
from generalist.core._session.hosts import ProjectHosts
from generalist.core._session.parts import ModelSource, SessionParts
from generalist.core._session.queue import Queue
from generalist.core._session.run_state import Phase
from generalist.core._session.scheduler import Scheduler
from generalist.core._session.switcher import live_sessions
from generalist.core._text.model_text import well_formed
from generalist.core._tools.tool import StatefulTool, Tool, ToolSpec


class Session:
    """An agent with all that a person needs around it: a queue, a goal, questions and commands.

    A session has one owner and any number of clients. The owner makes it, calls `start` or `run`,
    and closes it, which closes all that it was given. A client, such as a front end, calls `attach`
    and from then on exchanges only plain data with it. An event that tells of a change is sent only
    once that change is on disk.

    It works on `resumed`, or else on what the agent's conversation holds. Of the `user_tools`,
    `bash` runs `!commands`, and `glob` and `grep` search files. With a `toolset`, the agent's tools
    follow it. With `checkpoints`, `/undo` takes back changes to files as well as the conversation.
    With `hosts`, an answer about a host that the sandbox wants to reach can hold for the project.
    With `read_pdf`, a PDF that a prompt names is attached as its text.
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
        toolset: Toolset | None = None,
        checkpoints: Checkpoints | None = None,
        hosts: ProjectHosts | None = None,
        read_pdf: PdfReader | None = None,
    ) -> None:
        self._agent = agent
        self._archive = archive
        self._resumed = resumed
        self._user_tools = {tool.spec.name: tool for tool in user_tools}
        self._toolset = toolset or Toolset()
        self._early_warnings: list[str] = []
        self._overhead = 0
        self._starting_up = asyncio.Lock()
        parts = SessionParts(
            agent,
            archive=archive,
            models=models,
            user_tools=self._user_tools,
            cwd=cwd or Path.cwd(),
            toolset=self._toolset,
            checkpoints=checkpoints,
            hosts=hosts,
            read_pdf=read_pdf,
            wake=lambda: self._scheduler.wake(),
            stop_turn=lambda: self._scheduler.stop_turn(),
            deliver=lambda outgoing: self._clients.deliver(outgoing),
        )
        self._parts = parts
        self._emit = parts.emit
        self._scheduler: Scheduler = Scheduler(parts)
        if toolset:
            agent.tools = toolset.offered()
            agent.adviser = parts.lifecycle
        hooks = SessionHooks(agent, self._toolset, parts.lifecycle, parts.checkpoints)
        agent.gate = agent.gate.with_hooks(hooks)
        if resumed:
            agent.conversation = resumed.conversation()
            parts.conversations.adopt(resumed)
        elif archive:
            agent.conversation = parts.conversations.new(agent.conversation.snapshot())
        self.queue.pause_inherited()
        # Counting tokens would ask the extensions for their text, so it waits for a client.
        first_state = SessionState(
            self._status_with(context_tokens=0),
            messages=list(agent.conversation.messages),
            summaries=agent.conversation.timeline.summaries,
            queue=self.queue.items,
            paused=frozenset(item.id for item in self.queue.paused),
        )
        handler = _SessionIntents(self, self._toolset, self._emit)
        self._clients: Clients = Clients(
            handler, first_state, lambda: self.status, self._quick_status, parts.event_buffer.emit
        )

    @property
    def queue(self) -> Queue:
        return self._parts.queue

    @property
    def files(self) -> FileSearch:
        return self._parts.files

    @property
    def commands(self) -> TableShown:
        """What `/help` lists."""
        return offered_table(self._parts)

    @property
    def failed_prompt(self) -> str:
        """The prompt of the latest turn, if that did not reach an answer, as a line to submit."""
        return as_prompt(self._parts.turns.failed_prompt)

    @property
    def status(self) -> Status:
        """How the session stands at this moment. Clients have it in their state."""
        agent = self._agent
        system = Guidance(sections=self._instructions).system(agent)
        specs = [tool.spec for tool in agent.tools]
        self._overhead = overhead(system, specs)
        return self._quick_status()

    def _quick_status(self) -> Status:
        """As `status`, with the size of the system text and tools as it was last measured."""
        return self._status_with(context_tokens=self._agent.conversation.tokens(self._overhead))

    def _instructions(self, window: int) -> list[str]:
        """A turn warns of an extension that fails here. Reading the status must cause no event."""
        sections = []
        for extension in self._toolset.extensions:
            with suppress(Exception):
                sections.append(extension.instructions(window))
        return sections

    def _status_with(self, *, context_tokens: int) -> Status:
        agent = self._agent
        goal = self._parts.goal
        specs = [tool.spec for tool in agent.tools]
        bridges = sum(len(spec.bridges) for spec in specs)
        remembered = agent.gate.permissions
        decisions = len(remembered.by_name) + sum(remembered.exact_input_counts.values())
        return Status(
            provider=agent.provider.name,
            model=agent.provider.model,
            policy=self._parts.policies.chosen,
            busy=self._scheduler.busy,
            goal=goal.objective,
            goal_paused=bool(goal.objective) and goal.paused,
            context_tokens=context_tokens,
            context_window=agent.context.window,
            code_mode=bool(bridges),
            tool_count=bridges or len(specs),
            remembered_decisions=decisions,
            conversation_id=self._parts.conversations.id,
            cwd=self._parts.cwd,
            failed_prompt=self.failed_prompt,
            effort=agent.effort or "",
            auth_failed=agent.auth_failed,
            name=agent.conversation.name,
            dollars=self._parts.meter.dollars,
            has_side_question=bool(self._parts.state.side_questions),
        )

    def subscribe(self, listener: EventListener) -> None:
        """Have every event sent to `listener`, on the event loop."""
        self._clients.subscribe(listener)

    def attach(self, listener: Callable[[NumberedEvent], None]) -> Connection:
        """Connect a client, at any time. It gets a snapshot now, and each later event."""
        return self._clients.attach(listener)

    @property
    def journal_id(self) -> str:
        """The conversation's id, even before anything is stored. `/clear` and others change it."""
        return self._agent.conversation.journal_id

    @property
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation, as it is now."""
        return tuple(self._agent.conversation.messages)

    @property
    def attachment_room(self) -> int:
        """How many characters the files that are attached to one prompt may take."""
        return self._parts.turns.attachment_room

    def mask(self, text: str) -> str:
        """The text without the secrets that this session knows of."""
        return self._agent.gate.redactor().mask(text)

    async def saved(self) -> None:
        """Wait until all that has happened is on disk. Raises `StorageError`."""
        await self._agent.conversation.saved()

    async def change_policy(self, policy: Policy) -> None:
        """As `/policy` does, but ahead of the queue. Raises `ConfigError` if it cannot hold."""
        await self._parts.policies.change(policy)

    @property
    def has_work(self) -> bool:
        """Whether a turn or a command is running, or will be once the extensions have started."""
        if self._parts.state.phase is Phase.STARTING_UP:
            return bool(self.queue.unpaused) or self._parts.goal.active
        return self._scheduler.busy

    def pause_goal_after_work(self, pauses: bool) -> None:
        """While this holds, the goal pauses when a turn or a command ends."""
        self._parts.state.pauses_goal_after_work = pauses

    def pause_goal_at_start(self) -> None:
        """Have a goal wait for the next prompt, whoever calls `start` later."""
        self._parts.goal.open_as(paused=True)

    def clear_goal(self) -> None:
        self._parts.goal.set("")

    def cost_of(self, report: UsageReported) -> float | None:
        """The estimated price of a request in dollars, if one is known."""
        return self._agent.price(report.provider, report.model, report.usage)

    def limit_cost(self, dollars: float) -> None:
        """Let each later turn spend at most this much, with no request for a wrap-up."""
        budget = self._agent.budget
        lowest = min(dollars, budget.dollars or dollars)
        self._agent.budget = replace(budget, dollars=lowest, wrap_up=False)

    def restrict(self, commands: Collection[str]) -> None:
        """For a user who does not own this machine: only these commands, such as `/goal show`.

        There is then no `!command`, and no `@` names a file, since neither passes the gate.
        """
        self._parts.state.allowed_commands = frozenset(commands)

    def start(self, *, attended: bool = True, pause_goal: bool = False) -> None:
        """Announce the conversation, and take up its goal. A queue that it had is paused.

        If `attended`, the gate's questions and those of commands come as events, to `answer`.
        Otherwise the gate keeps its handler, and commands take their questions as cancelled.
        With `pause_goal`, a goal waits for the next prompt. A second call does nothing.
        """
        if self._has_started:
            return
        if pause_goal:
            self._parts.goal.open_as(paused=True)
        if attended:
            self._parts.questions.attend()
            self._agent.gate = self._agent.gate.with_handler(self._parts.questions.permit)
        self._parts.state.move_to(Phase.STARTING_UP)
        self._parts.conversations.announce(self._resumed)
        for text in self._early_warnings:
            self.warn(text)
        if self._parts.goal.active and not self.queue.items:
            self._emit(Notice("Taking up the goal that this conversation was left with."))
        elif self.status.goal_paused:
            self._emit(Notice(PAUSED))
        self._scheduler.start()

    def submit(self, line: str, *, follow_up: bool = False) -> None:
        """Take a prompt, a `/command` or a `!command`, and run it now or queue it.

        During a turn a prompt steers it, and `/policy` holds from the next call. Either waits
        for the turn to end if it is a `follow_up`.
        """
        if not self._has_started:
            raise RuntimeError("Call start() first, or use run() for a single turn.")
        if line.strip():
            masked = self._parts.clean(line)
            self._parts.shell.keep_as_typed(well_formed(line), masked)
            self._scheduler.submit(masked, follow_up=follow_up)

    async def submit_durably(self, line: str) -> None:
        """As `submit`, but by way of the queue, and it returns once the line is on disk.

        If that raises `StorageError`, the line still runs.
        """
        if not self._has_started:
            raise RuntimeError("Call start() first.")
        if line.strip():
            self._scheduler.submit(self._parts.clean(line), follow_up=False, queued=True)
        await self._agent.conversation.saved()

    async def run(
        self,
        prompt: str,
        *,
        piped: str = "",
        commands: bool = False,
        answer_format: AnswerFormat | None = None,
    ) -> TurnEnded:
        """Take one turn in a session that was not started, leaving the queue and goal waiting.

        With `commands`, the prompt may name a command that gives a prompt, such as a skill. Nothing
        else is read as a command. `piped` follows the prompt, and no `@` in it names a file.
        With an `answer_format`, the turn is done only once the answer passes its check.
        Raises as `Agent.run` does, or `CommandError`.
        """
        if self._has_started:
            raise RuntimeError("This session has been started, so use submit().")
        prompt = self._parts.clean(prompt)
        piped = self._parts.clean(piped)
        self._parts.goal.open_as(paused=True)
        self._parts.conversations.mention_copy(self._resumed)
        self._resumed = None
        try:
            await self._start_up()
            try:
                message = await self._from_command(prompt) if commands else None
            except PermissionDenied as denial:
                end = TurnEnded("denied", reason=str(denial))
                self._emit(end)
                return end
            message = message or replace(await self._parts.turns.compose(prompt), text=prompt)
            if piped:
                await self._agent.gate.secret_guard.catch_up(piped)
            # The text is masked again, because more of the project's secrets may be known by now.
            text = self._parts.clean("\n\n".join(filter(None, [message.text, piped])))
            message = replace(message, text=text)
            return await self._parts.turns.run_turn(
                message, steerable=False, answer_format=answer_format
            )
        finally:
            await self._parts.event_buffer.drain()

    async def _from_command(self, prompt: str) -> UserMessage | None:
        if not prompt.lstrip().startswith("/"):
            return None
        async with self._parts.checkpoints.around_making_prompt():
            message = await prompt_of(prompt, self._scheduler.commands)
        if message:
            return await self._parts.turns.without_secrets(message)
        word = prompt.split()[0][:60]
        if kind_of(prompt) == "command" and not await asyncio.to_thread(Path(word).exists):
            self._emit(Notice(f"{word} is no skill or command file, so it is sent as text."))
        return None

    async def tools(self) -> Sequence[ToolSpec]:
        """All that `call` can run: what the model is offered, and what its scripts can call."""
        return [tool.spec for tool in await self._callable()]

    async def call(self, name: str, arguments: JsonObject, *, id: str = "") -> ToolResult:
        """Run one tool through the gate, as if the model had asked, outside the conversation.

        Calls may overlap. An `id` marks this one's events and questions, and begins the ids of
        the calls that it makes.
        """
        try:
            return await self._parts.turns.call(await self._callable(), name, arguments, id)
        finally:
            await self._parts.event_buffer.drain()

    def interrupt(self) -> None:
        """Stop the running turn or command, and pause the goal and the queue."""
        self._scheduler.interrupt()

    def drop_side_questions(self) -> None:
        """Stop waiting for the answers to `/btw`. A running turn goes on."""
        self._parts.state.drop_side_questions()

    def warn(self, text: str) -> None:
        """Tell the user of something that happened outside the session, once it has started."""
        if self._has_started:
            self._emit(Notice(text, "warning"))
        else:
            self._early_warnings.append(text)

    def answer(self, question_id: int, answer: str | None, feedback: str = "") -> None:
        """Answer the open question, as `Answer` does. A late answer changes nothing."""
        question = self._parts.questions.answer(question_id, answer)
        if not feedback.strip():
            return
        prompt = as_prompt(feedback.strip())
        is_denial = answer in (None, Decision.DENY_ONCE)
        if not (is_denial and isinstance(question, PermissionAsked)):
            self._emit(DraftRestored(prompt))
        elif question.request.host:  # To deny a host does not end the turn, so this steers it.
            self._scheduler.submit(prompt, follow_up=False)
        else:
            self._scheduler.submit_after_denial(prompt)

    async def complete(self, text: str) -> Sequence[Completion]:
        """Ways to go on from `text`, the input up to the cursor: commands, names and `@` paths."""
        return await complete(self._parts, self._scheduler.commands, text)

    async def changes(self, *, is_all: bool = False) -> ChangesShown:
        """What `/diff` shows, or `/diff all`. Raises `CommandError`."""
        return await list_changes(self._parts, is_all=is_all)

    async def input_history(self) -> Sequence[str]:
        """What was given to `remember_input` in this scope, oldest first."""
        with suppress(StorageError):
            return await self._archive.inputs() if self._archive else ()
        return ()

    def remember_input(self, line: str) -> None:
        if self._archive and (journal := self._agent.conversation.journal) and line.strip():
            self._archive.remember_input(self._parts.clean(line), journal.id)

    async def settled(self) -> None:
        """Wait until nothing is running, and nothing more will run without the user."""
        await self._scheduler.settled()
        await self._parts.event_buffer.drain()

    async def aclose(self) -> None:
        """Interrupt any work. The queue and goal stay in the journal for the next start."""
        self._scheduler.close()
        async with AsyncExitStack() as closing:
            for tool in self._user_tools.values():
                if isinstance(tool, StatefulTool):
                    closing.push_async_callback(tool.aclose)
            closing.push_async_callback(self._parts.checkpoints.aclose)
            closing.push_async_callback(self._toolset.aclose)
            closing.push_async_callback(self._agent.aclose)
            closing.push_async_callback(self._parts.conversations.aclose)
            closing.callback(self._clients.close)
            await self.settled()

    @property
    def _has_started(self) -> bool:
        return self._parts.state.phase is not Phase.NOT_STARTED

    async def _start_up(self) -> None:
        async with self._starting_up:
            if startup := self._parts.host.startup():
                await startup

    async def _callable(self) -> Sequence[Tool]:
        await self._start_up()
        tools = (*self._agent.tools, *self._toolset.enabled())
        return list({tool.spec.name: tool for tool in tools}.values())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


class _SessionIntents:
    """Turns each intent and query of a client into a call on the session."""

    def __init__(self, session: Session, toolset: Toolset, emit: EventListener) -> None:
        self._session = session
        self._toolset = toolset
        self._emit = emit

    def perform(self, intent: Intent, client: object) -> None:
        session = self._session
        match intent:
            case intents.Submit(line, follow_up):
                session.submit(line, follow_up=follow_up)
            case intents.Interrupt(only_side_questions=True):
                session.drop_side_questions()
            case intents.Interrupt():
                session.interrupt()
            case intents.Answer(question_id, answer, feedback):
                session.answer(question_id, answer, feedback)
            case intents.RememberInput(line):
                session.remember_input(line)
            case intents.HoldQueue(item_id):
                session.queue.hold(client, item_id)
            case intents.ResumeQueue():
                session.queue.resume()
            case _:
                self._change_item(intent)

    def _change_item(self, intent: Intent) -> None:
        queue = self._session.queue
        match intent:
            case intents.EditQueued(item_id, text):
                if not queue.edit(item_id, text) and text.strip():
                    self._emit(DraftRestored(text))
            case intents.DeleteQueued(item_id):
                queue.delete(item_id)
            case intents.MoveQueued(item_id, position):
                queue.move(item_id, position)
            case intents.SwitchQueued(item_id):
                queue.switch(item_id)
            case intents.RestoreQueued(item_id):
                if restored := queue.restore(item_id):
                    self._emit(DraftRestored(restored))
            case _:
                raise TypeError(f"{intent!r} is not an intent.")

    async def reply_to(self, query: Query[Any]) -> object:
        session = self._session
        match query:
            case intents.Complete(text):
                return tuple(await session.complete(text))
            case intents.FindFiles(text, in_content=True):
                return tuple(await session.files.by_content(text))
            case intents.FindFiles(text):
                return tuple(await session.files.by_name(text))
            case intents.ListInputs():
                return tuple(await session.input_history())
            case intents.ListCommands():
                return session.commands
            case intents.ListChanges(is_all):
                return await session.changes(is_all=is_all)
            case intents.ListSessions():
                return await live_sessions(self._toolset.extensions)
            case intents.WaitUntilSettled():
                await session.settled()
                return None
        raise TypeError(f"{query!r} is not a query.")
