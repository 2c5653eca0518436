"""The SQLite file that holds a project's checkpoints. docs/undo.md describes its tables."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from generalist.core import StorageError

VERSION = 2
FILE_NAME = "checkpoints.sqlite3"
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


class Database:
    """Several processes may share one. Use it from one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.generation = 0
        """It goes up whenever the file is opened afresh, as after it was deleted."""
        self._path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextmanager
    def transaction(self, *, must_last: bool = False) -> Iterator[None]:
        """All or nothing. One that `must_last` also survives a loss of power."""
        connection = self._connect()
        if must_last:
            connection.execute("PRAGMA synchronous = FULL")
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield
        finally:
            if must_last:
                connection.execute("PRAGMA synchronous = NORMAL")

    def rows(self, query: str, *values: object) -> list[Any]:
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
        for folder in (self.folder.parent.parent, self.folder.parent, self.folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path, _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
        )
        try:
            # SQLite does not wait its turn when two processes switch a new file to WAL.
            with locked(self.folder / "opening.lock"):
                self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        self._inode = _inode_of(self._path)
        self.generation += 1
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise StorageError(f"A newer generalist wrote {self._path}. Upgrade this one.")
        if not version:
            connection.execute("PRAGMA synchronous = OFF")  # There is nothing to lose yet.
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            tables = "".join(f"CREATE {table};" for table in _TABLES)
            connection.executescript(f"BEGIN; {tables} PRAGMA user_version = {VERSION}; COMMIT;")
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 4194304")


def is_damage(error: sqlite3.Error) -> bool:
    """Whether the file itself is at fault, and not the disk or another process."""
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _inode_of(path: Path) -> int:
    try:
        return os.lstat(path).st_ino
    except FileNotFoundError:
        return 0
