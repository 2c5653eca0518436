"""What the project's files were like when they were last looked at, to tell which have changed."""

import os
import stat
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from generalist.host.files import read_start
from generalist.host.folder_events import FolderEvents
from generalist.tools._builtin.files.ignoring import (
    LIBRARY_MARKS,
    IgnoreRules,
    holds_home,
    is_ignored,
    rules_in,
)

NEVER_MENTIONED = frozenset(
    ".git .generalist .generalist.env __pycache__ .pytest_cache .mypy_cache .ruff_cache "  # noqa: SIM905
    ".hypothesis .DS_Store".split()
)
"""Git's own files, ours, and caches that running anything fills."""

_MOST_ENTRIES = 100_000
# Without events, every entry is read again before and after each call.
_MOST_ENTRIES_WITHOUT_EVENTS = 20_000
_MOST_IGNORED_ENTRIES = 3_000
_LARGEST_CONTENT = 256 * 1024
_FIRST_CONTENT_BYTES = 2 * 1024 * 1024
_MOST_CONTENT_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class FileState:
    """A file, a link, or a folder under a path that ends in a slash."""

    signature: tuple[int, ...] = ()
    """Its mode, followed for a file by its size, times and inode."""
    content: bytes | None = None
    """Kept for small files, while there is room."""


@dataclass(frozen=True, slots=True)
class IndexChange:
    """What an absolute path held before and after. `None` means that nothing was there."""

    path: str
    before: FileState | None
    after: FileState | None


class ChangeRecording:
    """The changes since one moment. Several can overlap, as those of subagents do."""

    def __init__(self) -> None:
        self._changes: dict[str, IndexChange] = {}

    def add(self, change: IndexChange) -> None:
        first = self._changes.get(change.path, change)
        self._changes[change.path] = IndexChange(change.path, first.before, change.after)

    def changes(self) -> list[IndexChange]:
        """By path. A file that ends up as it began is left out."""
        changes = (change for _, change in sorted(self._changes.items()))
        return [change for change in changes if not _is_same(change.before, change.after)]


@dataclass(slots=True)
class _Folder:
    """What a watched folder held when it was last read."""

    outer_rules: IgnoreRules
    is_ignored: bool
    files: dict[str, FileState] = field(default_factory=dict)
    subfolders: dict[str, int] = field(default_factory=dict)
    """The inode of each, by name."""
    subfolder_modes: dict[str, int] = field(default_factory=dict)


class FileIndex:
    """What the files under `root` were like at the last `refresh`, to tell which have changed.

    The change reports and undo each keep one. A refresh reads only the folders in which something
    happened, and gives what it finds to each open `ChangeRecording`. It blocks, follows no link,
    and may be called from any thread.

    Installed libraries, and whatever is past the limits, are `unwatched`. Shallow folders get room
    before deep ones, and those that Git ignores come last.
    """

    def __init__(
        self,
        root: Path,
        *,
        keeps_content: bool = True,
        is_unwanted: Callable[[], bool] = lambda: False,
    ) -> None:
        """A refresh ends early at `close` or once `is_unwanted`, and the index is then useless."""
        self._is_unwanted = is_unwanted
        self._is_closed = False
        self._keeps_content = keeps_content
        self._root = os.path.realpath(root)
        self._events: FolderEvents | None = None
        self._folders: dict[str, _Folder] = {}
        self._unwatched: set[str] = set()
        self._recordings: weakref.WeakSet[ChangeRecording] = weakref.WeakSet()
        self._entry_counts = {False: 0, True: 0}
        """How many names are watched, by whether Git ignores their folder."""
        self._content_bytes = 0
        self._content_limit = _FIRST_CONTENT_BYTES
        self._lock = threading.Lock()
        self._is_home = holds_home(self._root)

    @property
    def unwatched(self) -> list[str]:
        with self._lock:
            return sorted(self._unwatched)

    def watches(self, path: str) -> bool:
        """Whether a change at this absolute path would be found."""
        folder, _, name = path.rstrip("/").rpartition("/")
        if name in NEVER_MENTIONED or not path.startswith(f"{self._root}/"):
            return False
        if folder in self._folders or folder in self._unwatched or folder == self._root:
            return folder in self._folders
        return self.watches(folder)  # The folder would be watched if it were made.

    def is_current(self) -> bool:
        """A quick test that `refresh` has nothing to do."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            return self._events is not None and self._events.is_quiet()
        finally:
            self._lock.release()

    def record(self) -> ChangeRecording:
        """Begin to collect what later refreshes find, for as long as the result is held."""
        recording = ChangeRecording()
        with self._lock:
            self._recordings.add(recording)
        return recording

    def refresh(self) -> None:
        with self._lock:
            if self._events is None:
                self._events = FolderEvents()
                self._folders[self._root] = _Folder((), is_ignored=False)
                self._read_folders([self._root], self._events)
                self._content_limit = _MOST_CONTENT_BYTES
            else:
                self._read_folders(sorted(self._events.take_changed()), self._events)

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            if self._events:
                self._events.close()

    def _read_folders(self, paths: list[str], events: FolderEvents) -> None:
        queue = deque(paths)
        ignored: deque[str] = deque()
        while (queue or ignored) and not (self._is_closed or self._is_unwanted()):
            path = queue.popleft() if queue else ignored.popleft()
            if path in self._folders:
                for new in self._read_folder(path, events):
                    if self._folders[new].is_ignored:
                        ignored.append(new)
                    else:
                        queue.append(new)

    def _read_folder(self, path: str, events: FolderEvents) -> list[str]:
        """Bring one folder up to date, and return its subfolders that are new."""
        folder = self._folders[path]
        entries = self._list(path, folder, events)
        if entries is None:
            self._drop(path, events, is_deleted=False)
            self._unwatched.add(path)
            return []
        files: dict[str, FileState] = {}
        subfolders: dict[str, int] = {}
        for entry, status in entries:
            if stat.S_ISDIR(status.st_mode):
                subfolders[entry.name] = status.st_ino
            else:
                files[entry.name] = self._state(entry, status, folder)
        self._note_modes(path, folder, entries)
        old = folder.subfolders
        for name in old.keys() - subfolders.keys():
            self._note(f"{path}/{name}/", FileState(), None)
        for name, _ in old.items() - subfolders.items():
            self._drop(f"{path}/{name}", events, is_deleted=True)
        for name in subfolders.keys() - old.keys():
            self._note(f"{path}/{name}/", None, FileState())
        self._replace_entries(path, folder, files, subfolders, is_reported=True)
        new = sorted(subfolders.items() - old.items())
        rules = folder.outer_rules
        if new and (path == self._root or ".gitignore" in files):
            rules = rules_in(Path(path), rules)
        for name, _ in new:
            child = f"{path}/{name}"
            ignored = folder.is_ignored or is_ignored(rules, child, is_folder=True)
            self._folders[child] = _Folder(rules, ignored)
        return [f"{path}/{name}" for name, _ in new]

    def _note_modes(
        self, path: str, folder: _Folder, entries: list[tuple[os.DirEntry[str], os.stat_result]]
    ) -> None:
        modes = {e.name: status.st_mode for e, status in entries if stat.S_ISDIR(status.st_mode)}
        for name, old in folder.subfolder_modes.items():
            if modes.get(name, old) != old:
                self._note(f"{path}/{name}/", FileState((old,)), FileState((modes[name],)))
        folder.subfolder_modes = modes

    def _list(
        self, path: str, folder: _Folder, events: FolderEvents
    ) -> list[tuple[os.DirEntry[str], os.stat_result]] | None:
        """What is in a folder now, or `None` if it is not to be watched."""
        is_root = path == self._root
        if not is_root and (self._is_home or path.endswith("/node_modules")):
            return None
        room = self._room_for(folder, events)
        events.watch(path)  # First, so that nothing can happen unseen between the two.
        entries: list[tuple[os.DirEntry[str], os.stat_result]] = []
        try:
            with os.scandir(path) as listing:
                for entry in listing:
                    if len(entries) >= room or (entry.name in LIBRARY_MARKS and not is_root):
                        return None
                    status = None if entry.name in NEVER_MENTIONED else _status(entry)
                    if status:
                        entries.append((entry, status))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            return None
        return entries

    def _room_for(self, folder: _Folder, events: FolderEvents) -> int:
        """How many names a folder may have, if it is to be watched."""
        if folder.is_ignored:
            most = _MOST_IGNORED_ENTRIES
        elif events.is_available:
            most = _MOST_ENTRIES
        else:
            most = _MOST_ENTRIES_WITHOUT_EVENTS
        its_own = len(folder.files) + len(folder.subfolders)
        return most - self._entry_counts[folder.is_ignored] + its_own

    def _state(self, entry: os.DirEntry[str], status: os.stat_result, folder: _Folder) -> FileState:
        signature = (
            status.st_mode,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
            status.st_ino,
        )
        known = folder.files.get(entry.name)
        if known and known.signature == signature:
            return known
        fits = status.st_size <= min(_LARGEST_CONTENT, self._content_limit - self._content_bytes)
        is_wanted = self._keeps_content and not (folder.is_ignored or self._is_home)
        if not (is_wanted and fits and stat.S_ISREG(status.st_mode)):
            return FileState(signature)
        content = read_start(entry.path, _LARGEST_CONTENT)
        self._content_bytes += len(content or b"")
        return FileState(signature, content)

    def _replace_entries(
        self,
        path: str,
        folder: _Folder,
        files: dict[str, FileState],
        subfolders: dict[str, int],
        *,
        is_reported: bool,
    ) -> None:
        for name in folder.files.keys() | files.keys():
            before = folder.files.get(name)
            if before is not files.get(name):
                if before and before.content:
                    self._content_bytes -= len(before.content)
                if is_reported:
                    self._note(f"{path}/{name}", before, files.get(name))
        self._entry_counts[folder.is_ignored] -= len(folder.files) + len(folder.subfolders)
        self._entry_counts[folder.is_ignored] += len(files) + len(subfolders)
        folder.files = files
        folder.subfolders = subfolders

    def _drop(self, top: str, events: FolderEvents, *, is_deleted: bool) -> None:
        """Stop following a folder and all that is in it."""
        pending = [top]
        while pending:
            path = pending.pop()
            self._unwatched.discard(path)
            events.forget(path)
            if folder := self._folders.pop(path, None):
                subfolders = [f"{path}/{name}" for name in folder.subfolders]
                pending += subfolders
                if is_deleted:
                    for subfolder in subfolders:
                        self._note(f"{subfolder}/", FileState(), None)
                self._replace_entries(path, folder, {}, {}, is_reported=is_deleted)

    def _note(self, path: str, before: FileState | None, after: FileState | None) -> None:
        if self._recordings:
            for recording in self._recordings:
                recording.add(IndexChange(path, before, after))


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat(follow_symlinks=False)
    except OSError:
        return None  # It has been deleted since the folder was listed.


def _is_same(before: FileState | None, after: FileState | None) -> bool:
    if before is None or after is None or before.content is None:
        return before == after
    return before.content == after.content and before.signature[0] == after.signature[0]
