"""The notes of a scope."""

from dataclasses import dataclass
from pathlib import Path

from generalist.core import Event, TableShown, TextShown, ToolError
from generalist.core._internal import one_line
from generalist.host.ledger import Ledger

_MOST_NOTES = 200
_LONGEST_NAME = 80
_LONGEST_NOTE = 50_000
_GLIMPSE = 80


@dataclass(frozen=True)
class Note:
    name: str
    text: str

    def is_named(self, name: str) -> bool:
        return self.name.casefold() == " ".join(name.split()).casefold()


class Notebook:
    def __init__(self, scope: Path) -> None:
        self._ledger = Ledger(scope / "notes.json", Note, most_bytes=8_000_000)

    def notes(self, name: str = "", query: str = "") -> str | dict[str, str]:
        """Read this project's notes, which last from one conversation to the next.

        With a `name`, returns that note's text. Otherwise returns {name: how it starts}, for all
        notes or for those that hold `query`. write_note changes them.
        """
        if name:
            return _find(self._ledger.read(), name).text
        return {
            note.name: one_line(note.text, _GLIMPSE)
            for note in self._ledger.read()
            if query.casefold() in f"{note.name}\n{note.text}".casefold()
        }

    def write_note(
        self, name: str, text: str = "", append: bool = False, delete: bool = False
    ) -> str:
        """Save, extend or delete a note that later conversations in this project can read."""
        name = " ".join(name.split())
        if not 0 < len(name) <= _LONGEST_NAME:
            raise ToolError(f"A note's name takes 1 to {_LONGEST_NAME} characters.")
        if delete == bool(text.strip()):
            raise ToolError("Give either the note's text, or delete=True.")
        if delete:
            self._ledger.change(lambda notes: _without(notes, name))
            return f"Deleted the note {name}."
        self._ledger.change(lambda notes: _with(notes, Note(name, text), append=append))
        return f"Saved the note {name}."

    def shown(self, name: str) -> Event | str:
        notes = self._ledger.read()
        if name:
            note = _find(notes, name)
            return TextShown(note.name, note.text)
        if not notes:
            return "This project has no notes."
        rows = tuple((note.name, one_line(note.text, _GLIMPSE)) for note in notes)
        return TableShown("Notes", ("Name", "Starts"), rows, "/notes NAME shows one.")


def _find(notes: list[Note], name: str) -> Note:
    for note in notes:
        if note.is_named(name):
            return note
    names = one_line(", ".join(note.name for note in notes), 500) or "none"
    raise ToolError(f"There is no note {one_line(name, _LONGEST_NAME)}. There are: {names}.")


def _without(notes: list[Note], name: str) -> list[Note]:
    gone = _find(notes, name)
    return [note for note in notes if note is not gone]


def _with(notes: list[Note], new: Note, *, append: bool) -> list[Note]:
    old = next((note for note in notes if note.is_named(new.name)), None)
    if old and append:
        new = Note(old.name, old.text.removesuffix("\n") + "\n" + new.text)
    if len(new.text) > _LONGEST_NOTE:
        raise ToolError(f"A note holds {_LONGEST_NOTE:,} characters. Shorten it, or use a file.")
    if old:
        return [new if note is old else note for note in notes]
    if len(notes) >= _MOST_NOTES:
        raise ToolError(f"A project holds {_MOST_NOTES} notes. Merge or delete some first.")
    return [*notes, new]
