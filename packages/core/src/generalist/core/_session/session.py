"""The controller: front ends send it intents and draw its events, and hold no rule themselves."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from generalist.core._commands.catalogue import offered_table
from generalist.core._commands.completion import complete
from generalist.core._errors import StorageError
from generalist.core._events import EventListener, Notice, TurnEnded, UsageReported
from generalist.core._extensions.toolset import Toolset
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._log.conversation import Conversation
from generalist.core._log.storage import Archive, Resumed
from generalist.core._loop.agent import Agent
from generalist.core._loop.guidance import Guidance
from generalist.core._loop.requests import overhead
from generalist.core._messages import JsonObject, Message, ToolResult
from generalist.core._protocol import intents
from generalist.core._protocol.events import DraftRestored, Status, TableShown
from generalist.core._protocol.intents import Completion, Intent, Query
from generalist.core._protocol.lines import as_prompt
from generalist.core._protocol.state import NumberedEvent, SessionState
from generalist.core._session.call_hooks import SessionHooks
from generalist.core._session.clients import Clients, Connection
from generalist.core._session.controls import Controls
from generalist.core._session.dispatch import Dispatcher
from generalist.core._session.files import FileSearch
from generalist.core._session.goal import PAUSED
from generalist.core._session.models import ModelSource
from generalist.core._session.queue import Queue
from generalist.core._session.worker import Worker
from generalist.core._text.model_text import well_formed
from generalist.core._tools.tool import StatefulTool, Tool, ToolSpec


class Session:
    """Owns an agent's queue, goal, questions and commands. Closing it closes all it was given.

    It works on `resumed`, or else on what the agent's conversation holds. An event that tells of
    a change is sent only once that change is on disk. Of the `user_tools`, `bash` runs
    `!commands`, and `glob` and `grep` search files. With a `toolset`, the agent's tools follow it.
    With `checkpoints`, `/undo` takes back changes to files as well as the conversation.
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
    ) -> None:
        self._agent = agent
        self._archive = archive
        self._resumed = resumed
        self._user_tools = {tool.spec.name: tool for tool in user_tools}
        self._toolset = toolset or Toolset()
        self._controls = Controls(
            agent,
            archive,
            models,
            self._user_tools,
            cwd or Path.cwd(),
            self._wake,
            lambda event: self._clients.deliver(event),
            self._toolset,
            checkpoints,
        )
        if toolset:
            agent.tools = toolset.offered()
            agent.adviser = self._controls.lifecycle
        hooks = SessionHooks(
            agent, self._toolset, self._controls.lifecycle, self._controls.snapshots
        )
        agent.gate = agent.gate.with_hooks(hooks)
        self._dispatcher = Dispatcher(self._controls)
        self._worker: Worker = self._dispatcher.worker
        self._emit = self._controls.emit
        self._early_warnings: list[str] = []
        self._started = False
        self._starting = asyncio.Lock()
        if resumed:
            agent.conversation = Conversation(resumed.entries, resumed.journal)
            self._controls.adopt(resumed)
        elif archive:
            agent.conversation = self._controls.shelf.new(agent.conversation.snapshot())
        self.queue.inherit()
        state = SessionState(
            self.status,
            messages=list(agent.conversation.messages),
            queue=self.queue.items,
            paused=frozenset(item.id for item in self.queue.paused),
        )
        self._clients: Clients = Clients(_Door(self, self._emit), state, lambda: self.status)

    @property
    def queue(self) -> Queue:
        return self._controls.queue

    @property
    def files(self) -> FileSearch:
        return self._controls.files

    @property
    def commands(self) -> TableShown:
        """What `/help` lists."""
        return offered_table(self._controls)

    @property
    def failed_prompt(self) -> str:
        """The prompt of the latest turn, if that did not reach an answer, as a line to submit."""
        return as_prompt(self._controls.turns.failed_prompt)

    @property
    def status(self) -> Status:
        agent = self._agent
        goal = self._controls.goal
        specs = [tool.spec for tool in agent.tools]
        bridges = sum(len(spec.bridges) for spec in specs)
        remembered = agent.gate.permissions
        system = Guidance(sections=self._controls.lifecycle.instructions).system(agent)
        return Status(
            provider=agent.provider.name,
            model=agent.provider.model,
            policy=agent.gate.policy,
            busy=self._worker.busy,
            goal=goal.objective,
            goal_paused=bool(goal.objective) and goal.paused,
            context_tokens=agent.conversation.tokens(overhead(system, specs)),
            context_window=agent.context.window,
            code_mode=bool(bridges),
            tool_count=bridges or len(specs),
            remembered_decisions=len(remembered.by_name)
            + sum(remembered.exact_input_counts.values()),
            conversation_id=self._controls.shelf.id,
            cwd=self._controls.cwd,
            failed_prompt=self.failed_prompt,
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
        journal = self._agent.conversation.journal
        return journal.id if journal else ""

    @property
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation, as it is now."""
        return tuple(self._agent.conversation.messages)

    @property
    def attachment_room(self) -> int:
        """How many characters the files that are attached to one prompt may take."""
        context = self._agent.context
        # At four characters a token, this is half of what is allowed before compaction.
        return min(context.soft_cap, context.window) * 2

    def mask(self, text: str) -> str:
        """The text without the secrets that this session knows of."""
        return self._agent.gate.redactor().mask(text)

    async def saved(self) -> None:
        """Wait until all that has happened is on disk. Raises `StorageError`."""
        await self._agent.conversation.saved()

    def clear_goal(self) -> None:
        self._controls.goal.set("")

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
        self._controls.only_commands = frozenset(commands)
        self._controls.turns.acts_for_owner = False

    def start(self, *, attended: bool = True, pause_goal: bool = False) -> None:
        """Announce the conversation, and take up its goal. A queue that it had is paused.

        If `attended`, the gate's questions and those of commands come as events, to `answer`.
        Otherwise the gate keeps its handler, and commands take their questions as cancelled.
        With `pause_goal`, a goal waits for the next prompt. A second call does nothing.
        """
        if self._started:
            return
        self._controls.goal.paused |= pause_goal
        if attended:
            self._controls.ask.attended = True
            self._agent.gate = self._agent.gate.with_handler(self._controls.ask.permit)
        self._started = True
        self._controls.shelf.announce(self._resumed)
        for text in self._early_warnings:
            self.warn(text)
        if self._controls.goal.active and not self.queue.items:
            self._emit(Notice("Taking up the goal that this conversation was left with."))
        elif self.status.goal_paused:
            self._emit(Notice(PAUSED))
        self._worker.wake()

    def submit(self, line: str, *, follow_up: bool = False) -> None:
        """Take a prompt, a `/command` or a `!command`, and run it now or queue it.

        During a turn a prompt steers it, unless it is a `follow_up`.
        """
        if not self._started:
            raise RuntimeError("Call start() first, or use run() for a single turn.")
        if line.strip():
            self._controls.turns.keep_as_typed(well_formed(line), self._controls.clean(line))
            self._dispatcher.submit(self._controls.clean(line), follow_up=follow_up)

    async def submit_durably(self, line: str) -> None:
        """As `submit`, but by way of the queue, and it returns once the line is on disk.

        If that raises `StorageError`, the line still runs.
        """
        if not self._started:
            raise RuntimeError("Call start() first.")
        if line.strip():
            self._dispatcher.submit(self._controls.clean(line), follow_up=False, queued=True)
        await self._agent.conversation.saved()

    async def run(self, prompt: str, *, piped: str = "") -> TurnEnded:
        """Take one turn in a session that was not started, leaving the queue and goal waiting.

        Nothing is read as a command. `piped` follows the prompt, and no `@` in it names a file.
        Raises as `Agent.run` does.
        """
        if self._started:
            raise RuntimeError("This session has been started, so use submit().")
        prompt = self._controls.clean(prompt)
        piped = self._controls.clean(piped)
        self._controls.goal.paused = True
        self._controls.shelf.mention_copy(self._resumed)
        self._resumed = None
        try:
            await self._start_up()
            message = await self._controls.turns.compose(prompt)
            message = replace(message, text="\n\n".join(filter(None, [prompt, piped])))
            return await self._controls.turns.take(message, steerable=False)
        finally:
            await self._controls.outbox.drain()

    async def tools(self) -> Sequence[ToolSpec]:
        """All that `call` can run: what the model is offered, and what its scripts can call."""
        return [tool.spec for tool in await self._callable()]

    async def call(self, name: str, arguments: JsonObject, *, id: str = "") -> ToolResult:
        """Run one tool through the gate, as if the model had asked, outside the conversation.

        Calls may overlap. An `id` marks this one's events and questions, and begins the ids of
        the calls that it makes.
        """
        try:
            return await self._controls.turns.call(await self._callable(), name, arguments, id)
        finally:
            await self._controls.outbox.drain()

    def interrupt(self) -> None:
        """Stop the running turn or command, and pause the goal and the queue."""
        self._dispatcher.interrupt()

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
        return await complete(self._controls, self._dispatcher.commands, text)

    async def input_history(self) -> Sequence[str]:
        """What was given to `remember_input` in this scope, oldest first."""
        with suppress(StorageError):
            return await self._archive.inputs() if self._archive else ()
        return ()

    def remember_input(self, line: str) -> None:
        if self._archive and (journal := self._agent.conversation.journal) and line.strip():
            self._archive.remember_input(self._controls.clean(line), journal.id)

    async def settled(self) -> None:
        """Wait until nothing is running, and nothing more will run without the user."""
        await self._worker.settled()
        await self._controls.outbox.drain()

    async def aclose(self) -> None:
        """Interrupt any work. The queue and goal stay in the journal for the next start."""
        self._worker.stop()
        async with AsyncExitStack() as closing:
            closing.callback(self._clients.close)
            for tool in self._user_tools.values():
                if isinstance(tool, StatefulTool):
                    closing.push_async_callback(tool.aclose)
            closing.push_async_callback(self._controls.snapshots.aclose)
            closing.push_async_callback(self._toolset.aclose)
            closing.push_async_callback(self._agent.aclose)
            closing.push_async_callback(self._controls.shelf.aclose)
            await self.settled()

    def _wake(self) -> None:
        if self._started:
            self._worker.wake()

    async def _start_up(self) -> None:
        async with self._starting:
            if startup := self._controls.hosting.startup():
                await startup

    async def _callable(self) -> Sequence[Tool]:
        await self._start_up()
        tools = (*self._agent.tools, *self._toolset.enabled())
        return list({tool.spec.name: tool for tool in tools}.values())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


class _Door:
    """Turns each intent and query of a client into a call on the session."""

    def __init__(self, session: Session, emit: EventListener) -> None:
        self._session = session
        self._emit = emit

    def perform(self, intent: Intent, client: object) -> None:
        session = self._session
        match intent:
            case intents.Submit(line, follow_up):
                session.submit(line, follow_up=follow_up)
            case intents.Interrupt():
                session.interrupt()
            case intents.Answer(question_id, answer):
                session.answer(question_id, answer)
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
            case intents.WaitUntilSettled():
                await session.settled()
                return None
        raise TypeError(f"{query!r} is not a query.")
