"""The SQLite file that holds a project's checkpoints. See packages/tools/docs/checkpoints.md.

`FileCopies` looks after the contents of files, and `ChangeRecords` after the lists of changes.
"""

import hashlib
import os
import sqlite3
import stat
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from generalist.core import NotStored, StorageError
from generalist.host.sqlite import NewerDatabase, open_database
from generalist.tools._builtin.checkpoints.versions import Evidence, FileChange, from_text, to_text

_FILE_NAME = "checkpoints.sqlite3"
_SECONDS_TO_WAIT = 60
_TABLES = (
    "TABLE files (serial INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, version, copy)",
    "INDEX files_by_copy ON files (copy)",
    "TABLE copies (hash TEXT, part INTEGER, data BLOB, PRIMARY KEY (hash, part))",
    "TABLE records (id TEXT PRIMARY KEY, taken REAL, occasion TEXT, branch TEXT, undoes TEXT)",
    "TABLE changes (record TEXT, call INTEGER, path BLOB, before, after, doubt, evidence)",
    "INDEX changes_by_record ON changes (record, call)",
    "TABLE running_calls (started INTEGER, session TEXT, record TEXT)",
)
_TABLES_FOR_FOLDERS = (
    "CREATE TABLE folders (path BLOB PRIMARY KEY, used REAL)",
    "CREATE TABLE places (record TEXT, path BLOB, branch TEXT, PRIMARY KEY (record, path))",
)
# The schema starts at version 2, because version 1 of the store was a Git directory.
_MIGRATIONS = ((), tuple(f"CREATE {table}" for table in _TABLES), _TABLES_FOR_FOLDERS)
_PART_BYTES = 1 << 20

# The occasions of records. They are stored, and shown to the user.
TURN = "before a turn"
RESTORE = "before a restore"
_SEVERAL_BRANCHES = "several"
KEPT_DAYS = 30


class Stopped(Exception):
    """The work that a query belongs to is no longer wanted."""


class CheckpointDatabase:
    """The connection, which is opened on first use and again if the file is replaced.

    Several processes may share the file. Use each instance from one thread at a time.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.generation = 0
        """It goes up whenever the file is opened afresh, as after it was deleted."""
        self._path = folder / _FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._unwanted: threading.Event | None = None

    @contextmanager
    def stopping_at(self, unwanted: threading.Event) -> Iterator[None]:
        """In here, each query raises `Stopped` once `unwanted` is set."""
        self._unwanted = unwanted
        try:
            yield
        finally:
            self._unwanted = None

    def is_unwanted(self) -> bool:
        return self._unwanted is not None and self._unwanted.is_set()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """All or nothing. One that is `durable` also survives a loss of power."""
        connection = self._connect()
        if durable:
            connection.execute("PRAGMA synchronous = FULL")
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
        finally:
            if durable:
                connection.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """What the transactions in this block delete is left neither in the file nor in its log."""
        self._connect().execute("PRAGMA secure_delete = ON")
        yield
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def rows(self, query: str, *values: object) -> list[Any]:
        if self.is_unwanted():
            raise Stopped
        return (self._connection or self._connect()).execute(query, values).fetchall()

    def run_many(self, query: str, rows: Iterable[tuple[object, ...]]) -> None:
        (self._connection or self._connect()).executemany(query, rows)

    def used_bytes(self) -> int:
        pages = self.rows("PRAGMA page_count")[0][0] - self.rows("PRAGMA freelist_count")[0][0]
        return int(pages * self.rows("PRAGMA page_size")[0][0])

    def start_afresh(self) -> None:
        """Set a damaged file aside, where somebody who knows SQLite may still get at it."""
        self.close()
        self._path.replace(self.folder / "damaged.sqlite3")
        for suffix in ("-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._connection and _inode_of(self._path) == self._inode:
            return self._connection
        self.close()
        try:
            connection = open_database(
                self._path,
                _MIGRATIONS,
                timeout=_SECONDS_TO_WAIT,
                prepare=_prepare_if_new,
                lock_file=self.folder / "opening.lock",
                check_same_thread=False,
            )
        except NewerDatabase:
            raise StorageError(
                f"A newer generalist wrote {self._path}. Upgrade this one."
            ) from None
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA journal_size_limit = 4194304")
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        self._inode = _inode_of(self._path)
        self.generation += 1
        return connection


def is_damage(error: sqlite3.Error) -> bool:
    """Whether the file itself is at fault, and not the disk or another process."""
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _prepare_if_new(connection: sqlite3.Connection, version: int) -> None:
    if not version:
        connection.execute("PRAGMA synchronous = OFF")  # There is nothing to lose yet.
        connection.execute("PRAGMA auto_vacuum = FULL")


def _inode_of(path: Path) -> int:
    try:
        return os.lstat(path).st_ino
    except FileNotFoundError:
        return 0


class CopyDamaged(OSError):
    """The store no longer has the content that a hash stands for."""


class FileCopies:
    """The contents of files, compressed and stored once, under the hash that Git would give it.

    That hash is what `FileVersion.copy` holds. Large files are kept in parts, to bound memory.
    """

    def __init__(self, database: CheckpointDatabase) -> None:
        self._database = database

    def of_file(self, path: str, status: os.stat_result) -> str | None:
        """Store a file or link, and return its hash. `None` means unreadable, or being written."""
        try:
            if stat.S_ISLNK(status.st_mode):
                return self.of_bytes(os.readlink(os.fsencode(path)))  # noqa: PTH115 (exact bytes)
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if status.st_size < _PART_BYTES:
                    # Asking for far more than there is would allocate all of that.
                    data = os.read(descriptor, status.st_size + 1)
                    if len(data) > status.st_size:
                        data += os.read(descriptor, _PART_BYTES - len(data))
                    return self.of_bytes(data)
                return self._store(status.st_size, lambda: _parts_of(descriptor, status.st_size))
            finally:
                os.close(descriptor)
        except OSError:
            return None

    def of_bytes(self, data: bytes) -> str | None:
        digest = _digest(len(data))
        digest.update(data)
        copy = digest.hexdigest()
        if not self._has(copy):
            self._add_part(copy, 0, data)
        return copy

    def parts(self, copy: str, size: int) -> Iterator[bytes]:
        """The content. It is checked as it goes, so use none of it until it has ended."""
        digest = _digest(size)
        numbers = self._database.rows("SELECT part FROM copies WHERE hash = ? ORDER BY part", copy)
        for (number,) in numbers:
            query = "SELECT data FROM copies WHERE hash = ? AND part = ?"
            for (data,) in self._database.rows(query, copy, number):
                try:
                    part = zlib.decompress(data)
                except zlib.error:
                    break
                digest.update(part)
                yield part
        if digest.hexdigest() != copy:
            raise CopyDamaged("its stored copy is damaged")

    def drop_unused(self) -> None:
        # Element 5 of a stored `FileVersion` is its `copy`.
        self._database.rows(
            "DELETE FROM copies WHERE hash NOT IN (SELECT copy FROM ("
            " SELECT copy FROM files"
            " UNION SELECT json_extract(before, '$[5]') FROM changes"
            " UNION SELECT json_extract(after, '$[5]') FROM changes"
            ") WHERE copy IS NOT NULL)"
        )

    def _store(self, size: int, read: Callable[[], Iterable[bytes]]) -> str | None:
        """The content is read once for its hash and, only if that is new, again to store it."""
        expected = _digest(size)
        for part in read():
            expected.update(part)
        copy = expected.hexdigest()
        if self._has(copy):
            return copy
        stored = _digest(size)
        length = 0
        for number, part in enumerate(read()):
            stored.update(part)
            length += len(part)
            self._add_part(copy, number, part)
        if stored.hexdigest() == copy and length == size:
            return copy
        # The file changed while it was being read.
        self._database.rows("DELETE FROM copies WHERE hash = ?", copy)
        return None

    def _has(self, copy: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM copies WHERE hash = ? LIMIT 1", copy))

    def _add_part(self, copy: str, number: int, part: bytes) -> None:
        data = zlib.compress(part, 1)
        self._database.rows("INSERT INTO copies VALUES (?, ?, ?)", copy, number, data)


def _digest(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def _parts_of(descriptor: int, size: int) -> Iterator[bytes]:
    for start in range(0, size, _PART_BYTES):
        yield os.pread(descriptor, min(_PART_BYTES, size - start), start)


@dataclass(frozen=True, slots=True)
class ChangeRecord:
    """The heading for the changes that one turn's calls made, or that one restore made."""

    id: str
    taken: float
    occasion: str
    branch: str
    """Git's `HEAD` at the time, or empty outside a repository."""
    undoes: str
    """For a restore that has not been taken back itself: the last record that it took back."""


class ChangeRecords:
    """The records and their changes. The oldest are dropped to keep the store within its size."""

    def __init__(self, database: CheckpointDatabase, copies: FileCopies, most_bytes: int) -> None:
        self._database = database
        self._copies = copies
        self._most_bytes = most_bytes

    def add(self, id: str, occasion: str, branch: str, undoes: str = "") -> None:
        """Nothing happens if there is such a record already."""
        query = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)"
        self._database.rows(query, id, time.time(), occasion, branch, undoes)

    def add_changes(self, id: str, changes: Iterable[FileChange], call: int = 0) -> None:
        """`call` is the time at which the call that made them started."""
        for change in changes:
            self._database.rows(
                "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)",
                id,
                call,
                os.fsencode(change.path),
                to_text(change.before),
                to_text(change.after),
                change.doubt,
                int(change.evidence),
            )

    def note_branch(self, id: str, branch: str) -> None:
        """Mark a record if the Git branch is no longer the one on which it began."""
        query = "UPDATE records SET branch = ? WHERE id = ? AND branch NOT IN ('', ?)"
        if branch:
            self._database.rows(query, _SEVERAL_BRANCHES, id, branch)

    def add_place(self, id: str, path: str, branch: str = "") -> None:
        """Note that a record covers a granted folder, or one file that a file tool writes.

        A folder that is added again on another Git branch is marked, as by `note_branch`.
        """
        known = self.places(id).get(path)
        if known is None:
            self._database.rows(
                "INSERT INTO places VALUES (?, ?, ?)", id, os.fsencode(path), branch
            )
        elif known and branch and known != branch:
            query = "UPDATE places SET branch = ? WHERE record = ? AND path = ?"
            self._database.rows(query, _SEVERAL_BRANCHES, id, os.fsencode(path))

    def places(self, id: str) -> dict[str, str]:
        """The absolute paths that a record covers besides the project, each with its branch."""
        rows = self._database.rows("SELECT path, branch FROM places WHERE record = ?", id)
        return {os.fsdecode(path): branch for path, branch in rows}

    def folders(self, ids: Iterable[str]) -> set[str]:
        """The granted folders that any of these records covers."""
        return {path for id in ids for path in self.places(id) if path.endswith("/")}

    def all(self) -> list[ChangeRecord]:
        """The latest first."""
        query = "SELECT * FROM records ORDER BY rowid DESC"
        return [ChangeRecord(*row) for row in self._database.rows(query)]

    def has(self, id: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM records WHERE id = ?", id))

    def get(self, id: str) -> ChangeRecord:
        for row in self._database.rows("SELECT * FROM records WHERE id = ?", id):
            return ChangeRecord(*row)
        raise NotStored("The checkpoint was pruned or is another project's, so the files stay.")

    def attempts(self, undoes: str) -> list[ChangeRecord]:
        """The restores that took back a record, oldest first. All but the last were cut off."""
        query = "SELECT * FROM records WHERE undoes = ? AND undoes != '' ORDER BY rowid"
        return [ChangeRecord(*row) for row in self._database.rows(query, undoes)]

    def mark_taken_back(self, ids: Iterable[str]) -> None:
        self._database.run_many("UPDATE records SET undoes = '' WHERE id = ?", zip(ids))

    def changes(self, id: str) -> list[FileChange]:
        """In the order in which they were made."""
        return self._changes_where("record = ?", id)

    def changes_since(self, id: str, call: int) -> list[FileChange]:
        """Those of the call that started at this time, and of later ones."""
        return self._changes_where("record = ? AND call >= ?", id, call)

    def take_changes_of_call(self, id: str, call: int) -> list[FileChange]:
        """Remove one call's changes from a record, and return them."""
        changes = self._changes_where("record = ? AND call = ?", id, call)
        self._database.rows("DELETE FROM changes WHERE record = ? AND call = ?", id, call)
        return changes

    def _changes_where(self, condition: str, *values: object) -> list[FileChange]:
        columns = "path, before, after, doubt, evidence"
        query = f"SELECT {columns} FROM changes WHERE {condition} ORDER BY rowid"
        return [
            FileChange(
                os.fsdecode(path), from_text(before), from_text(after), doubt, Evidence(evidence)
            )
            for path, before, after, doubt, evidence in self._database.rows(query, *values)
        ]

    def forget(self, ids: Collection[str]) -> int:
        """Drop these records, and the restores that took them back. Returns how many went."""
        doomed = [record.id for record in self.all() if record.id in ids or record.undoes in ids]
        self._drop(doomed)
        return len(doomed)

    def drop_old(self) -> None:
        oldest = time.time() - KEPT_DAYS * 24 * 60 * 60
        self._drop([record.id for record in self.all() if record.taken < oldest])

    def make_room(self, size: int, needed: Collection[str]) -> int:
        """Drop the oldest records until `size` more bytes fit. Returns how many bytes do."""
        if self._room() >= size:
            return size
        running = {id for (id,) in self._database.rows("SELECT record FROM running_calls")}
        spare = [each.id for each in self.all() if each.id not in running and each.id not in needed]
        self._copies.drop_unused()
        while spare and self._room() < size:
            # Each round reads the whole store, so a long history goes a tenth at a time.
            self._drop([spare.pop() for _ in range(len(spare) // 10 + 1)])
        return min(size, self._room())

    def _room(self) -> int:
        return self._most_bytes - self._database.used_bytes()

    def _drop(self, ids: list[str]) -> None:
        self._database.run_many("DELETE FROM changes WHERE record = ?", zip(ids))
        self._database.run_many("DELETE FROM places WHERE record = ?", zip(ids))
        self._database.run_many("DELETE FROM records WHERE id = ?", zip(ids))
        self._copies.drop_unused()
