"""Which conversation a session is on, and moving from one to another."""

from collections.abc import Sequence

from generalist.core._errors import CommandError
from generalist.core._events import EventListener, Notice
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import Entry, GoalSet, PermissionsSet, Unqueued
from generalist.core._log.storage import Archive, Resumed, Stored
from generalist.core._loop.agent import Agent
from generalist.core._protocol.events import ConversationOpened, StatusChanged
from generalist.core._session.goal import PAUSED, WAITS_FOR_USER, Goal
from generalist.core._session.hosts import only_hosts, only_tools
from generalist.core._session.queue import Queue
from generalist.core._session.run_state import RunState


class ConversationSwitcher:
    """Moves a session from one conversation to another, as `/clear`, `/resume` and `/fork` do.

    The queue goes along, and a conversation is never left before all of it is on disk.
    """

    def __init__(
        self,
        agent: Agent,
        archive: Archive | None,
        state: RunState,
        goal: Goal,
        queue: Queue,
        emit: EventListener,
    ) -> None:
        self._agent = agent
        self._archive = archive
        self._state = state
        self._goal = goal
        self._queue = queue
        self._emit = emit

    @property
    def archive(self) -> Archive:
        if self._archive is None:
            raise CommandError("This session keeps no conversations.")
        return self._archive

    @property
    def id(self) -> str:
        """The conversation's id, once it has been stored."""
        return self._agent.conversation.stored_id

    async def others(self) -> list[Stored]:
        """The scope's other conversations and its saves, the latest first."""
        listing = await self._archive.listing() if self._archive else ()
        return [stored for stored in listing if stored.id != self.id]

    def new(self, entries: Sequence[Entry]) -> Conversation:
        return Conversation(entries, self._archive.create(entries) if self._archive else None)

    def emptied(self) -> Conversation:
        """A new conversation with this one's goal and remembered decisions about tools."""
        old = self._agent.conversation
        entries: list[Entry] = []
        if old.goal:
            entries.append(GoalSet(old.goal))
        if decisions := only_tools(old.permissions):
            entries.append(PermissionsSet(decisions))
        return self.new(entries)

    def adopt(self, resumed: Resumed) -> None:
        """Take on what the conversation that was just resumed remembers."""
        conversation = self._agent.conversation
        self._agent.gate.permissions.replace(only_tools(conversation.permissions))
        self._state.tools_were_reset = True
        # A goal goes on by itself, but not in a copy or another folder, after /clear or /undo, or
        # after a denial, a spent budget or a lost terminal.
        is_elsewhere = resumed.copy_of is not None or resumed.has_moved
        was_cleared = not conversation.messages or bool(conversation.timeline.rewinds)
        was_stopped = conversation.ends_in_denial or WAITS_FOR_USER in conversation.messages[-1:]
        self._goal.open_as(paused=is_elsewhere or was_cleared or was_stopped)

    async def move_to(self, new: Conversation, resumed: Resumed | None = None) -> None:
        """Leave this conversation, and its variables, for another."""
        try:
            await self._agent.conversation.saved()  # What cannot be saved must not be left behind.
        except BaseException:
            if new.journal:
                await new.journal.aclose(recover=bool(resumed))
            raise
        try:
            await self.switch(new)
        finally:
            # Even if the old one could not be closed, the session is no longer on it.
            if self._agent.conversation is new:
                await self._arrive(resumed)

    async def _arrive(self, resumed: Resumed | None) -> None:
        self._state.drop_side_questions()  # They are about the conversation that was left.
        if resumed:
            self.adopt(resumed)
        else:
            self._goal.open_as(paused=True)
        self.announce(resumed)
        if self._goal.objective and self._goal.paused:
            self._emit(Notice(PAUSED))
        await self._agent.reset_tools()

    def announce(self, resumed: Resumed | None = None) -> None:
        """Have clients draw the conversation and its queue afresh."""
        conversation = self._agent.conversation
        summaries = conversation.timeline.summaries
        self._emit(ConversationOpened(self.id, tuple(conversation.messages), summaries))
        self.mention_copy(resumed)
        self._queue.announce()
        self._queue.explain_pause()
        self._emit(StatusChanged())

    def mention_copy(self, resumed: Resumed | None) -> None:
        if resumed and resumed.copy_of and not resumed.copy_of.is_save:
            self._emit(Notice(f"{resumed.copy_of.id} is open elsewhere, so this is a copy of it."))

    async def switch(self, new: Conversation) -> None:
        """Move to another conversation, and take the queue along."""
        old = self._agent.conversation
        self._agent.conversation = new
        self._queue.take_along(old.queue)
        try:
            await new.saved()
            for item in old.queue:
                old.add(Unqueued(item.id))
        finally:
            if old.journal:
                await old.journal.aclose(recover=bool(old.queue))

    def save_permissions(self) -> None:
        """Log the decisions that the gate remembers, if they have changed."""
        logged = self._agent.conversation.permissions
        by_name = self._agent.gate.permissions.by_name | only_hosts(logged)
        if by_name != logged:
            self._agent.conversation.add(PermissionsSet(by_name))
            self._emit(StatusChanged())

    async def aclose(self) -> None:
        conversation = self._agent.conversation
        try:
            if conversation.journal:
                await conversation.journal.aclose(
                    recover=bool(conversation.queue or conversation.goal)
                )
        finally:
            if self._archive:
                await self._archive.aclose()
