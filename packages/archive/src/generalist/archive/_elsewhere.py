"""Finding a conversation in another scope, and bringing over one whose folder is gone."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from generalist.archive import _disk, _format
from generalist.archive._folder import NAME, SUFFIX, ScopeFolder, StoredFile
from generalist.archive._inputs import InputHistory
from generalist.archive._partial_results import read_partial
from generalist.archive._projects import folder_of_scope
from generalist.archive._scope import Scope
from generalist.archive._search.search import ConversationSearch
from generalist.core import Conversation, NotStored, StorageError, UserMessage
from generalist.core._internal import (
    Checkpoint,
    Entry,
    Named,
    PermissionsSet,
    Rewind,
    TakeBack,
    lazy_regex,
    record,
    reveal,
)
from generalist.host.files import sync_folder
from generalist.host.git_folders import find_worktree
from generalist.host.paths import real

BeforeMove: TypeAlias = Callable[[Scope, str], Sequence[str]]
"""Gets the old scope and the conversation's id, and returns what to tell the user.

It runs on a thread. It comes first, so that a move which is cut short loses none of its work.
"""

# A shorter start could be a slip of the hand that happens to match.
_START_OF_ID = lazy_regex(r"[a-z0-9]{4,8}")
_NOTE = (
    "This conversation has moved. It took place in {old}, and the working folder is now {new}. "
    "Paths above may no longer exist, and the files here may differ, so look before you rely on "
    "anything above."
)


@record
class Elsewhere:
    """A conversation of another scope. Every method blocks."""

    folder: ScopeFolder
    item: StoredFile
    root: Path | None
    """The project's folder. Release 0.1.0 did not record it, and a chat has none."""

    @classmethod
    def find(cls, history: Path, reference: str, home: Path) -> "Elsewhere | None":
        """The conversation with this id, or this start of one, in any scope."""
        wanted = reference.strip().lower()
        if not _START_OF_ID.fullmatch(wanted):
            return None
        found = []
        for scope_id in {path.parent.name for path in history.glob(f"scopes/*/{wanted}*{SUFFIX}")}:
            folder = ScopeFolder(history, Scope(scope_id, scope_id))
            items = (item for item in folder.items() if not item.is_save)
            found += [(folder, item) for item in items if item.id.startswith(wanted)]
        ids = sorted({item.id for _, item in found})
        if len(ids) > 1:
            raise StorageError(
                f"{len(ids)} ids in other folders start with {wanted!r} ({', '.join(ids[:5])}). "
                "Type more of it."
            )
        if not found:
            return None
        folder, item = max(found, key=lambda each: each[1].stat.st_mtime_ns)
        return cls(folder, item, folder_of_scope(history, folder.scope.id, home))

    @property
    def place(self) -> str:
        if self.root:
            return reveal(str(self.root))
        return f"a folder called {self.folder.scope.id.rpartition('-')[0]}"

    def bring_to(self, target: ScopeFolder, cwd: Path, before_move: BeforeMove) -> list[str]:
        """Put it in that scope under the same id, and return what to tell the user.

        Raises `NotStored`, with the command to type, if it can be resumed where it is.
        """
        self._require_folder_gone()
        id = self.item.id
        with _disk.explained("move", self.item.path):
            file = _disk.claim(self.item.path)
            if file is None:
                raise StorageError(
                    f"The conversation {id} belonged to {self.place}, and is still open. "
                    f"`generalist attach {id}` shows it, and `generalist sessions stop {id}` "
                    "ends it."
                )
            try:
                entries = _format.parse(file.readall(), self.item.path, self.folder.scope).entries
                if result := read_partial(self.item.path, entries):
                    entries.append(result)
                scope = Scope.of_folder(self.root) if self.root else self.folder.scope
                notices = before_move(scope, id)
                note = _NOTE.format(old=self.place, new=cwd)
                self._write(target, _for_another_folder(entries, note))
                if self.root:
                    self.folder.remove_claimed(self.item)
            finally:
                _disk.release(file)
        if self.root:
            self._remove_traces()
            done = f"{id} belonged to {self.place}, which was moved or removed. It is here now."
        else:
            done = f"{id} belonged to {self.place}, which was not found. This is a copy of it."
        limits = (
            "What was allowed there no longer is, and /undo cannot take back the changes to files "
            "that were made there."
        )
        return [f"{done} {limits}", *notices]

    def _require_folder_gone(self) -> None:
        id = self.item.id
        if self.folder.scope.id == Scope.shared().id:
            raise NotStored(
                f"The conversation {id} belongs to no project. "
                f"To go on with it: generalist --global --resume {id}"
            )
        if self.root and _is_project(self.root):
            raise NotStored(
                f"The conversation {id} belongs to {self.place}. "
                f"To go on with it: generalist -C {shlex.quote(self.place)} --resume {id}"
            )

    def _write(self, target: ScopeFolder, entries: Sequence[Entry]) -> None:
        path = target.path / self.item.path.name
        _disk.make_folder(target.path)
        if name := self.item.name:
            data = f"{name}\n".encode(errors="replace")
            _disk.release(_disk.publish(path.with_suffix(NAME), data, replace=True))
        _disk.release(_disk.publish(path, _format.header(target.scope) + _format.encode(entries)))
        sync_folder(target.path)

    def _remove_traces(self) -> None:
        """To delete the conversation later cleans only the scope that it is in by then."""
        with suppress(StorageError, OSError):
            InputHistory(self.folder.path).forget(self.item.id)
        with suppress(StorageError, OSError):
            ConversationSearch(self.folder).forget(self.item)


def _is_project(root: Path) -> bool:
    """Whether a start in that folder would still have the scope of that folder."""
    is_there = os.path.isdir(root) and real(root) == root  # noqa: PTH112 (Path's can raise.)
    return is_there and find_worktree(root) in (root, None)


def _for_another_folder(entries: Sequence[Entry], note: str) -> list[Entry]:
    conversation = Conversation(_without_ties_to_folder(entries))
    conversation.add(UserMessage(note, author="host", label="Moved to another folder"))
    names = [entry for entry in entries if isinstance(entry, Named)]
    return [*conversation.snapshot(), *names[-1:], *conversation.queue]


def _without_ties_to_folder(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Only denials are remembered, and each change to files becomes one that was not recorded."""
    for entry in entries:
        match entry:
            case PermissionsSet(by_name):
                denied = {name: False for name, is_allowed in by_name.items() if not is_allowed}
                yield PermissionsSet(denied)
            case Checkpoint(turn, after=""):
                yield Checkpoint(turn, "")
            case Checkpoint():
                pass  # It only closes the one before.
            case Rewind():
                yield replace(entry, before="", after="")
            case TakeBack():
                yield replace(entry, id="")
            case _:
                yield entry
