"""An FTS5 index of a scope's journals, which can always be built again from them."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import NullPool, column, table
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import registry
from sqlmodel import Field, Session, SQLModel, col, create_engine, delete, insert, select

from generalist.archive import _format
from generalist.archive._folder import ScopeFolder, StoredFile
from generalist.archive._search import text
from generalist.core import StorageError
from generalist.host.files import open_private

# The journals' version is part of it, because what was too new to index may no longer be.
_VERSION = 100 * _format.VERSION + 1
_TERMS = table("terms", column("rowid"), column("body"))
_CREATE_TERMS = "CREATE VIRTUAL TABLE terms USING fts5(body, tokenize='trigram case_sensitive 1')"


class _Table(SQLModel, registry=registry()):
    """Keeps these tables out of the metadata that every other user of SQLModel shares."""


class IndexedFile(_Table, table=True):
    """A file as it was when it was indexed. Its `IndexedText` and its terms have the same id."""

    __tablename__ = "source"

    id: int | None = Field(default=None, primary_key=True)
    key: bytes = Field(unique=True)
    stamp: str


class IndexedText(_Table, table=True):
    __tablename__ = "said"

    id: int = Field(primary_key=True)
    text: str


class SearchIndex:
    """The index's database. It reads any journal that has changed before it answers.

    Every method blocks, and the caller must hold the index's lock.
    """

    def __init__(self, path: Path, folder: ScopeFolder) -> None:
        self._path = path
        self._folder = folder
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=NullPool)

    def find(self, expression: str, limit: int) -> tuple[list[tuple[StoredFile, str]], list[str]]:
        """The latest files that match, each with its text, and why any others were skipped."""
        with suppress(DBAPIError, sqlite3.Error, _OtherVersion):
            return self._find(expression, limit)
        self._discard()
        try:
            return self._find(expression, limit)
        except (DBAPIError, sqlite3.Error) as error:
            self._discard()
            raise OSError(str(getattr(error, "orig", error))) from error

    def forget(self, item: StoredFile) -> None:
        try:
            with self._session() as session:
                for number in session.exec(
                    select(IndexedFile.id).where(IndexedFile.key == _key(item))
                ).all():
                    _remove(session, number)
                # FTS5 keeps the terms of a deleted row until its segments are merged.
                session.connection().exec_driver_sql("INSERT INTO terms(terms) VALUES('optimize')")
            with closing(self._connect()) as connection:
                connection.execute("VACUUM")
        except (DBAPIError, sqlite3.Error, _OtherVersion):
            self._discard()

    def _find(self, expression: str, limit: int) -> tuple[list[tuple[StoredFile, str]], list[str]]:
        with self._session() as session:
            indexed, problems = self._refresh(session)
            hits = set(session.exec(select(_TERMS.c.rowid).where(_TERMS.c.body.match(expression))))
            latest = [number for number in indexed if number in hits][:limit]
            said = dict(
                session.exec(
                    select(IndexedText.id, IndexedText.text).where(col(IndexedText.id).in_(latest))
                ).all()
            )
        return [(indexed[number], said[number]) for number in latest if number in said], problems

    def _refresh(self, session: Session) -> tuple[dict[int | None, StoredFile], list[str]]:
        """Read the files that have changed. Returns them all by id, the latest first."""
        rows = session.exec(select(IndexedFile.key, IndexedFile.stamp, IndexedFile.id)).all()
        known = {(key, stamp): number for key, stamp, number in rows}
        items = {(_key(item), _stamp(item)): item for item in self._folder.items()}
        for stale in known.keys() - items.keys():
            _remove(session, known[stale])
        indexed = {}
        problems = []
        for state, item in items.items():
            try:
                indexed[known.get(state) or self._add(session, item)] = item
            except StorageError as error:
                problems.append(str(error))
        return indexed, problems

    def _add(self, session: Session, item: StoredFile) -> int | None:
        said = text.searchable(self._folder.read(item).entries)
        source = IndexedFile(key=_key(item), stamp=_stamp(item))
        session.add(source)
        session.flush()
        session.exec(insert(IndexedText), params={"id": source.id, "text": said})
        session.exec(insert(_TERMS), params={"rowid": source.id, "body": text.terms(said)})
        return source.id

    @contextmanager
    def _session(self) -> Iterator[Session]:
        if self._path.is_symlink():
            self._discard()
        open_private(self._path, os.O_RDWR | os.O_CREAT).close()
        with Session(self._engine) as session, session.begin():
            connection = session.connection()
            version = connection.exec_driver_sql("PRAGMA user_version").scalar()
            if version == 0:
                _Table.metadata.create_all(connection, checkfirst=False)
                connection.exec_driver_sql(_CREATE_TERMS)
                connection.exec_driver_sql(f"PRAGMA user_version = {_VERSION}")
            elif version != _VERSION:
                raise _OtherVersion
            yield session

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path)
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def _discard(self) -> None:
        for suffix in ("-journal", "-wal", "-shm", ""):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)


class _OtherVersion(Exception):
    pass


def _remove(session: Session, number: int | None) -> None:
    session.exec(delete(IndexedFile).where(col(IndexedFile.id) == number))
    session.exec(delete(IndexedText).where(col(IndexedText.id) == number))
    session.exec(delete(_TERMS).where(_TERMS.c.rowid == number))


def _key(item: StoredFile) -> bytes:
    return os.fsencode(f"saves/{item.id}" if item.is_save else item.id)


def _stamp(item: StoredFile) -> str:
    return f"{item.stat.st_ino} {item.stat.st_size} {item.stat.st_mtime_ns}"
