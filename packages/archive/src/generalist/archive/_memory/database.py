"""The SQLite file: its tables, its migrations and its transactions. See docs/memory.md."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import StaticPool
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import registry
from sqlmodel import Field, Session, SQLModel, create_engine

from generalist.archive import _disk
from generalist.core import StorageError

_PATIENCE_SECONDS = 30
_ERASE_PATIENCE_SECONDS = 1

# Step N takes a file from version N - 1 to N. A released step is never edited.
_MIGRATIONS = (
    (
        """CREATE TABLE scopes (
            id TEXT PRIMARY KEY, capturing INTEGER NOT NULL, episodes INTEGER NOT NULL)""",
        """CREATE TABLE episodes (
            number INTEGER PRIMARY KEY, scope TEXT NOT NULL, id TEXT NOT NULL,
            created REAL NOT NULL, terms TEXT NOT NULL, outcome TEXT NOT NULL,
            source TEXT NOT NULL, tools TEXT NOT NULL, prompt TEXT NOT NULL, answer TEXT NOT NULL,
            UNIQUE (scope, id))""",
        """CREATE VIRTUAL TABLE postings USING fts5(
            terms, content=episodes, content_rowid=number, detail=none, columnsize=0,
            tokenize="ascii tokenchars '+#'")""",
    ),
)


class _Table(SQLModel, registry=registry()):
    """Keeps these tables out of the metadata that every other user of SQLModel shares."""


class ScopeRow(_Table, table=True):
    __tablename__ = "scopes"

    id: str = Field(primary_key=True)
    capturing: bool = False
    episodes: int = 0


class EpisodeRow(_Table, table=True):
    __tablename__ = "episodes"

    number: int = Field(primary_key=True)
    scope: str
    id: str
    created: float
    terms: str
    outcome: str
    source: str
    tools: str
    prompt: str
    answer: str


class Database:
    """One connection, for one thread. Every method blocks, and fails with `StorageError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[Session]:
        with self._explained(), Session(self._engine) as session, session.begin():
            run = session.connection().exec_driver_sql
            run("BEGIN IMMEDIATE" if writes else "BEGIN")
            self._refuse_newer(run("PRAGMA user_version").scalar_one())
            yield session

    def erase(self) -> bool:
        """Drop free pages and the write-ahead log. `False` if another process is in the way."""
        with self._explained(), self._engine.connect() as connection:
            run = connection.exec_driver_sql
            run(f"PRAGMA busy_timeout = {_ERASE_PATIENCE_SECONDS * 1000:.0f}")
            try:
                run("VACUUM")
                return not run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            except DBAPIError:
                return False
            finally:
                run(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000:.0f}")

    def close(self) -> None:
        self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        _disk.make_folder(self._path.parent)
        # Processes take turns here, because SQLite does not wait to switch a file to WAL.
        with _disk.locked(self._path.with_suffix(".lock")):
            _make_private(self._path)
            connection = sqlite3.connect(
                self._path, timeout=_PATIENCE_SECONDS, isolation_level=None
            )
            try:
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        [version] = connection.execute("PRAGMA user_version").fetchone()
        self._refuse_newer(version)
        for setting in ("journal_mode = WAL", "secure_delete = ON", "temp_store = MEMORY"):
            connection.execute(f"PRAGMA {setting}").fetchall()
        for reached, steps in enumerate(_MIGRATIONS[version:], version + 1):
            for statement in ("BEGIN IMMEDIATE", *steps, f"PRAGMA user_version = {reached}"):
                connection.execute(statement)
            connection.commit()

    def _refuse_newer(self, version: int) -> None:
        if version > len(_MIGRATIONS):
            raise StorageError(
                f"{self._path} was written by a newer generalist (format {version}, and this one "
                f"reads up to {len(_MIGRATIONS)}). It has been left untouched. Upgrade to use it."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with _disk.explained("use", self._path):
                yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)  # Ours would quote the text being stored.
            raise StorageError(f"Could not use {self._path}: {cause}. {_remedy(cause)}") from None


def _remedy(cause: BaseException) -> str:
    name = getattr(cause, "sqlite_errorname", "")
    if name.startswith("SQLITE_BUSY"):
        return "Another process is holding it. Try again when that has finished."
    if name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR")):
        return "Restore it from a backup, or move it away to start afresh."
    return "Check the free space and permissions there, and try again."


def _make_private(path: Path) -> None:
    # Never open an existing file: closing it would drop every SQLite lock that this process has.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    for file in path.parent.glob(f"{path.name}*"):
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_IMODE(file.stat().st_mode) != 0o600 and not file.is_symlink():
                file.chmod(0o600)
