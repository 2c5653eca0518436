"""What a session needs from storage. Every failure is a `StorageError`."""

from collections.abc import Sequence
from dataclasses import field
from typing import Protocol

from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import Entry
from generalist.core._log.journal import Journal
from generalist.core._records import record


@record
class Stored:
    """A conversation or a named save, as a list shows it."""

    id: str
    """A conversation's id or a save's name. Either is a reference to it."""
    title: str
    """Its `name`, or else the start of its first prompt."""
    updated: float
    is_save: bool = False
    live: bool = False
    """A process has it open."""
    interrupted: bool = False
    """Its process died, or it ends in the middle of a turn."""
    problem: str = ""
    """Why it cannot be opened, if that is already known."""
    unattended: bool = False
    """A job or another program began it, and the user has not gone on with it."""
    name: str = ""
    """What the user has called the conversation, if anything. It is a reference to it too."""


@record
class Match:
    """A conversation or save that a search found, with a line from it that matches."""

    stored: Stored
    snippet: str


@record
class Resumed:
    """A journal that is open for appending, and what it holds.

    A save, or a conversation that is live, is resumed as a copy without its queue. `copy_of` is
    then the original.
    """

    journal: Journal
    entries: Sequence[Entry]
    copy_of: Stored | None = None
    has_moved: bool = False
    """It has just been brought here from another folder."""
    replayed: Conversation | None = field(default=None, compare=False, repr=False)
    """What the archive made of the entries when it checked them, so that this is done once."""

    def conversation(self) -> Conversation:
        """The conversation that goes on in the journal."""
        replayed = self.replayed
        # One that has more entries has settled an open call, which the journal must be told of.
        if replayed is None or replayed.journal or replayed.entry_count != len(self.entries):
            return Conversation(self.entries, self.journal)
        replayed.journal = self.journal
        return replayed


class Archive(Protocol):
    """The conversations of one scope.

    A reference is a save's name, a conversation's name, its id or a unique start of that, or
    `autosave` for the conversation that changed last. One that matches nothing raises
    `NotStored`.
    """

    def create(self, entries: Sequence[Entry] = ()) -> Journal:
        """A new conversation that begins with these entries."""
        ...

    async def resume(self, reference: str) -> Resumed: ...

    async def recover(self) -> Resumed | None:
        """The latest conversation that was left with queued work or a goal, and is not live."""
        ...

    async def find(self, reference: str) -> Stored: ...

    async def read(self, reference: str) -> Sequence[Entry]: ...

    async def listing(self) -> Sequence[Stored]:
        """Every conversation and save, the latest first."""
        ...

    async def search(self, query: str) -> Sequence[Match]:
        """Where the user's and the model's text, or tool names, hold every word of the query."""
        ...

    async def save(self, name: str, entries: Sequence[Entry], *, replace: bool = False) -> None:
        """Keep a copy under a name. Raises `NameTaken` unless it is free or `replace` is set."""
        ...

    async def delete(self, reference: str) -> None:
        """Remove a save, or a conversation that is not live, and every trace of it."""
        ...

    async def inputs(self) -> Sequence[str]:
        """What the user has typed in this scope, oldest first."""
        ...

    def remember_input(self, text: str, conversation_id: str) -> None:
        """Add to `inputs`, until that conversation is deleted. Never blocks and never raises."""
        ...

    async def aclose(self) -> None: ...
