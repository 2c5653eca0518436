"""Which conversation a session is on, and moving from one to another."""

from collections.abc import Sequence

from generalist.core._errors import CommandError
from generalist.core._events import EventListener, Notice
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import Entry, GoalSet, PermissionsSet, Unqueued
from generalist.core._log.storage import Archive, Resumed
from generalist.core._loop.agent import Agent
from generalist.core._protocol.events import ConversationOpened, StatusChanged
from generalist.core._session.queue import Queue


class Shelf:
    def __init__(
        self, agent: Agent, archive: Archive | None, queue: Queue, emit: EventListener
    ) -> None:
        self._agent = agent
        self._archive = archive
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
        journal = self._agent.conversation.journal
        return journal.id if journal and journal.stored else ""

    def new(self, entries: Sequence[Entry]) -> Conversation:
        return Conversation(entries, self._archive.create(entries) if self._archive else None)

    def emptied(self) -> Conversation:
        """A new conversation with this one's goal and remembered decisions."""
        old = self._agent.conversation
        goal = [GoalSet(old.goal)] if old.goal else []
        return self.new([*goal, *([PermissionsSet(old.permissions)] if old.permissions else [])])

    def announce(self, resumed: Resumed | None = None) -> None:
        conversation = self._agent.conversation
        self._emit(ConversationOpened(self.id, tuple(conversation.messages)))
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
        by_name = self._agent.gate.permissions.by_name
        if by_name != self._agent.conversation.permissions:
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
