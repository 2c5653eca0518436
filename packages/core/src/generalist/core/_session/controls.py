"""The parts of a session, which its commands work with. Front ends see only `Session`."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from generalist.core._events import Event, Notice, PermissionDecided, PromptCommitted
from generalist.core._extensions.lifecycle import Lifecycle
from generalist.core._extensions.toolset import Toolset
from generalist.core._log.checkpoints import Checkpoints
from generalist.core._log.conversation import Conversation
from generalist.core._log.storage import Archive, Resumed
from generalist.core._loop.agent import Agent
from generalist.core._session.files import FileSearch
from generalist.core._session.goal import PAUSED, Goal
from generalist.core._session.hosting import Hosting
from generalist.core._session.models import ModelSource
from generalist.core._session.outbox import Outbox
from generalist.core._session.policies import Policies
from generalist.core._session.questions import Questions
from generalist.core._session.queue import Queue
from generalist.core._session.shelf import Shelf
from generalist.core._session.snapshots import Snapshots
from generalist.core._session.turns import Turns
from generalist.core._session.usage import UsageLedger
from generalist.core._text.model_text import well_formed
from generalist.core._tools.tool import Tool


class Controls:
    def __init__(
        self,
        agent: Agent,
        archive: Archive | None,
        models: ModelSource | None,
        user_tools: Mapping[str, Tool],
        cwd: Path,
        wake: Callable[[], None],
        deliver: Callable[[Event], None],
        toolset: Toolset,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.agent = agent
        self.models = models
        self.cwd = cwd
        self.outbox = Outbox(lambda: agent.conversation, deliver)
        self.usage = UsageLedger()
        self.only_commands: Collection[str] | None = None
        self.snapshots = Snapshots(agent, checkpoints, self.emit)
        self.ask = Questions(self.emit, self.snapshots.around_question)
        self.hosting = Hosting(toolset, agent, self.ask, self.emit)
        self.lifecycle = Lifecycle(toolset.extensions, self.emit)
        self.policies = Policies(agent, toolset, self.emit)
        self.queue = Queue(lambda: agent.conversation, self.clean, self.emit, wake)
        self.shelf = Shelf(agent, archive, self.queue, self.emit)
        self.goal = Goal(lambda: agent.conversation, self.emit)
        self.turns = Turns(
            agent,
            self.goal,
            self.queue,
            self.policies,
            self.snapshots,
            self.lifecycle,
            cwd,
            user_tools.get("bash"),
            self.emit,
        )
        self.files = FileSearch(agent, user_tools)

    @property
    def conversation(self) -> Conversation:
        return self.agent.conversation

    def clean(self, text: str) -> str:
        """Input as it may be stored and sent: encodable, and without secrets."""
        return self.agent.gate.redactor().mask(well_formed(text))

    def emit(self, event: Event) -> None:
        self.usage.observe(event)
        self.snapshots.observe(event)
        if isinstance(event, PermissionDecided) and event.source == "handler":
            self.shelf.save_permissions()
        self.outbox.emit(event)
        match event:
            case PermissionDecided(tool=name, allowed=False, source="remembered"):
                undo = f"You chose to always deny {name}. /permissions reset {name} undoes that."
                self.outbox.emit(Notice(undo, "warning"))
            case PermissionDecided(tool=name, allowed=False, source="rule"):
                fence = ", or by lockdown" * (self.agent.gate.policy == "lockdown")
                why = f"That call to {name} is ruled out by a deny rule in config.toml{fence}."
                self.outbox.emit(Notice(why, "warning"))
            case PromptCommitted(message) if message.queue_id:
                self.queue.announce()

    def adopt(self, resumed: Resumed) -> None:
        """Take on what the conversation that was just resumed remembers."""
        self.agent.gate.permissions.replace(self.conversation.permissions)
        self.turns.tools_were_reset = True
        # A goal goes on by itself, but not in a copy, after /clear or /undo, or over the user's no.
        cleared = not self.conversation.messages or bool(self.conversation.timeline.rewinds)
        self.goal.paused = bool(resumed.copy_of) or cleared or self.conversation.ends_in_denial

    async def move_to(self, new: Conversation, resumed: Resumed | None = None) -> None:
        """Leave this conversation, and its variables, for another."""
        try:
            await self.conversation.saved()  # what cannot be saved must not be left behind
        except BaseException:
            if new.journal:
                await new.journal.aclose(recover=bool(resumed))
            raise
        try:
            await self.shelf.switch(new)
        finally:
            # Even if the old one could not be closed, the session is no longer on it.
            if self.conversation is new:
                if resumed:
                    self.adopt(resumed)
                else:
                    self.goal.paused = True
                self.shelf.announce(resumed)
                if self.goal.objective and self.goal.paused:
                    self.emit(Notice(PAUSED))
                await self.agent.reset_tools()
