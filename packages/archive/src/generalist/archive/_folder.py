"""The files of one scope, and the references that name them."""

import os
import secrets
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from generalist.archive import _disk, _format
from generalist.archive._scope import Scope
from generalist.core import NameTaken, NotStored, StorageError
from generalist.core._internal import Entry, as_title, one_line, record
from generalist.host.files import open_private, sync_folder

AUTOSAVE = "autosave"
SUFFIX = ".jsonl"
OPEN = ".open"
"""Marks a journal that has been written to and not closed."""
PENDING = ".pending"
"""Marks a journal that may hold queued work or a goal."""
UNATTENDED = ".unattended"
"""Marks a journal that a job or another program began, and that the user has not gone on with."""
PARTIAL = ".partial"
"""Holds what the running call's result would be after a crash."""
NAME = ".name"
"""Holds the name in the journal's latest `Named` entry."""

_ID_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"
_NAME_BYTES = 200


@record
class StoredFile:
    """The file of a conversation or a save."""

    id: str
    is_save: bool
    folder: Path
    stat: os.stat_result

    @property
    def path(self) -> Path:
        return self.folder / (self.id + SUFFIX)

    @property
    def is_unattended(self) -> bool:
        return not self.is_save and self.path.with_suffix(UNATTENDED).exists()

    @property
    def name(self) -> str:
        """What the user has called this conversation, if anything."""
        if self.is_save:
            return ""
        try:
            with open_private(self.path.with_suffix(NAME)) as file:
                return as_title(file.read(1024).decode(errors="replace"))
        except OSError:
            return ""


class ScopeFolder:
    """The folder of one scope: it lists, reads, saves and removes the journals there.

    Every method blocks. A reference that the user typed is matched against the names of the files,
    and is never used as a path.
    """

    def __init__(self, history_folder: Path, scope: Scope) -> None:
        self.scope = scope
        self.path = history_folder.absolute() / "scopes" / scope.id
        self._saves = self.path / "saves"

    def items(self) -> list[StoredFile]:
        """Every conversation and save, the latest first."""
        saves = [] if self._saves.is_symlink() else _scan(self._saves, is_save=True)
        return _latest_first([*_scan(self.path, is_save=False), *saves])

    def pending(self) -> list[StoredFile]:
        """The conversations that are marked `PENDING`, the latest first."""
        found = []
        for marker in self.path.glob(f"*{PENDING}"):
            with suppress(FileNotFoundError):
                found.append(
                    StoredFile(marker.stem, False, self.path, marker.with_suffix(SUFFIX).lstat())
                )
        return _latest_first(found)

    def resolve(self, reference: str) -> StoredFile:
        """The file that `autosave`, a name or the start of an id means."""
        wanted = _normalised(reference)
        items = self.items()
        conversations = [item for item in items if not item.is_save]
        if is_autosave(wanted):
            for item in conversations:
                if not item.is_unattended:
                    return item
            raise NotStored(f"There is no conversation to continue in {self.scope.label}.")
        found = [item for item in items if _normalised(item.id) == wanted]
        if wanted and not found and (named := self._named(wanted, conversations)):
            return named
        if wanted and not found:
            found = [item for item in conversations if item.id.startswith(wanted.lower())]
        if not found:
            raise NotStored(
                f"No conversation or save in {self.scope.label} matches "
                f"'{one_line(reference, 60)}'. `generalist sessions list` shows them."
            )
        if len(found) > 1 and _normalised(found[0].id) != wanted:
            some = ", ".join(item.id for item in found[:5])
            raise StorageError(f"{len(found)} ids start with {wanted!r} ({some}). Type more of it.")
        return found[0]

    def _named(self, name: str, conversations: Sequence[StoredFile]) -> StoredFile | None:
        found = [item for item in conversations if item.name.casefold() == name.casefold()]
        return only_one_called(name, found) if found else None

    def read(self, item: StoredFile) -> _format.ParsedJournal:
        with _disk.explained("read", item.path), open_private(item.path) as file:
            return _format.parse(file.readall(), item.path, self.scope)

    def save(self, name: str, entries: Sequence[Entry], replace: bool) -> None:
        name = _normalised(name)
        if problem := _name_problem(name):
            raise StorageError(f"A save's name {problem}. Choose another.")
        if (self.path / (name.lower() + SUFFIX)).exists():
            raise StorageError(f"{name!r} is the id of a conversation. Choose another name.")
        if named := self._named(name, _scan(self.path, is_save=False)):
            raise StorageError(
                f"{name!r} is the name of the conversation {named.id}. Choose another."
            )
        if self._saves.is_symlink():
            raise StorageError(f"{self._saves} is a symbolic link. Replace it with a folder.")
        _disk.make_folder(self.path)
        _disk.make_folder(self._saves)
        _disk.remove_left_overs(self._saves)
        data = _format.header(self.scope) + _format.encode(entries)
        try:
            _disk.release(_disk.publish(self._saves / (name + SUFFIX), data, replace=replace))
        except FileExistsError:
            raise NameTaken(f"There is already a save named {name!r}.") from None
        sync_folder(self._saves)

    def remove(self, item: StoredFile) -> None:
        file = _disk.claim(item.path)
        if file is None:
            raise StorageError(
                f"The conversation {item.id} is open. Leave it, or run "
                f"`generalist sessions stop {item.id}`, then delete it."
            )
        try:
            self.remove_claimed(item)
        finally:
            _disk.release(file)

    def remove_claimed(self, item: StoredFile) -> None:
        """As `remove`, for a caller who holds the file's lock."""
        item.path.unlink()
        for marker in (PARTIAL, NAME, OPEN, PENDING, UNATTENDED):
            item.path.with_suffix(marker).unlink(missing_ok=True)
        _disk.remove_left_overs(item.folder, copies_of=item.stat)
        sync_folder(item.folder)


def only_one_called(name: str, found: Sequence[StoredFile]) -> StoredFile:
    """Raises `StorageError` if several conversations were found by this name."""
    if len(found) > 1:
        some = ", ".join(item.id for item in found[:5])
        raise StorageError(f"{len(found)} conversations are called {name!r} ({some}). Give an id.")
    return found[0]


def new_id() -> str:
    return "".join(secrets.choice(_ID_LETTERS) for _ in range(8))


def is_autosave(reference: str) -> bool:
    return _normalised(reference).casefold() == AUTOSAVE


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _name_problem(name: str) -> str:
    if not name:
        return "cannot be empty"
    if len(name.encode(errors="replace")) > _NAME_BYTES:
        return f"cannot be longer than {_NAME_BYTES} bytes"
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name):
        return "cannot hold control characters"
    if "/" in name or "\\" in name:
        return "cannot hold a slash or a backslash"
    if name.startswith("."):
        return "cannot start with a dot"
    if is_autosave(name):
        return f"cannot be {AUTOSAVE!r}, which means the latest conversation"
    return ""


def _scan(folder: Path, *, is_save: bool) -> list[StoredFile]:
    found = []
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            name = file.name
            if name.endswith(SUFFIX) and name[0] != "." and file.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    found.append(
                        StoredFile(name.removesuffix(SUFFIX), is_save, folder, file.stat())
                    )
    return found


def _latest_first(items: list[StoredFile]) -> list[StoredFile]:
    return sorted(items, key=lambda item: (item.stat.st_mtime_ns, item.id), reverse=True)
