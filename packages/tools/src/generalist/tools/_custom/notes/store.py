"""Notes as they are stored."""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Protocol, TypeAlias

from generalist.core import ToolError
from generalist.core._internal import record
from generalist.host.ledger import Ledger

LONGEST_NAME = 80
_MOST_NOTES = 200
_MOST_BYTES = 8_000_000


@record
class Note:
    name: str
    text: str

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == " ".join(name.split()).casefold()


NoteEdit: TypeAlias = Callable[[Note | None], str | None]
"""Gets the note as it is stored, if it is. Returns its new text, or `None` to remove it."""


class NoteStore(Protocol):
    """One file's notes, which several processes can change at once. Failures are `ToolError`."""

    label: str
    """What the user calls it, as in `project:NAME`."""
    path: Path
    is_everywhere: bool
    """Whether its notes hold in every project."""

    def notes(self) -> list[Note]:
        """Oldest first."""
        ...

    def change(self, name: str, edit: NoteEdit) -> None: ...


class NoteFile:
    """A `NoteStore` that holds nothing but notes."""

    def __init__(
        self, label: str, path: Path, *, longest_text: int, is_everywhere: bool = False
    ) -> None:
        self.label = label
        self.path = path
        self.is_everywhere = is_everywhere
        self._longest_text = longest_text
        self._ledger = Ledger(path, Note, most_bytes=_MOST_BYTES)

    def notes(self) -> list[Note]:
        return self._ledger.read_if_changed()

    def change(self, name: str, edit: NoteEdit) -> None:
        """A note that has changed becomes the newest."""

        def changed(notes: list[Note]) -> list[Note]:
            old = next((note for note in notes if note.is_named(name)), None)
            others = [note for note in notes if note is not old]
            text = edit(old)
            if text is None:
                return others
            return self._with(others, Note(old.name if old else name, text))

        self._ledger.change(changed)

    def add(self, text: str) -> Note:
        """Store a text under a free name, unless a note already says the same.

        The name is a number, since words from the text would be wrong once the fact has changed.
        """

        def extended(notes: list[Note]) -> list[Note]:
            same = next((note for note in notes if note.text == text), None)
            others = [note for note in notes if note is not same]
            return self._with(others, same or Note(self._free_name(notes), text))

        return self._ledger.change(extended)[-1]

    def _free_name(self, notes: list[Note]) -> str:
        letter = self.label[0]
        number = len(notes) + 1
        while any(note.is_named(f"{letter}{number}") for note in notes):
            number += 1
        return f"{letter}{number}"

    def _with(self, notes: list[Note], new: Note) -> list[Note]:
        if len(new.text) > self._longest_text:
            raise ToolError(
                f"A note holds {self._longest_text:,} characters. Shorten it, or use a file."
            )
        if len(notes) >= _MOST_NOTES:
            raise ToolError(f"There are {_MOST_NOTES} notes already. Merge or delete some first.")
        return [*notes, new]


def move_notes(source: Path, target: Path) -> None:
    """Add the notes of one file to another, and remove the first. Raises `ToolError`.

    If two notes have one name and different texts, the one that is added gets a number.
    """
    ledger = Ledger(target, Note, most_bytes=_MOST_BYTES)
    ledger.take_over(Ledger(source, Note, most_bytes=_MOST_BYTES), _merged)


def _merged(ours: list[Note], theirs: list[Note]) -> list[Note]:
    named = {note.name.casefold(): note for note in ours}
    for note in theirs:
        for name in numbered_names(note.name, LONGEST_NAME):
            if named.setdefault(name.casefold(), Note(name, note.text)).text == note.text:
                break
    return list(named.values())


def numbered_names(name: str, longest: int) -> Iterator[str]:
    """The name, then `name-2`, `name-3` and so on."""
    yield name
    for number in count(2):
        suffix = f"-{number}"
        yield name[: longest - len(suffix)] + suffix
