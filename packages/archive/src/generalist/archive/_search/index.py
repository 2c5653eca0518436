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

from generalist.archive import _disk, _format
from generalist.archive._folder import Folder, Item
from generalist.archive._search import text
from generalist.core import StorageError

# The journals' version is part of it, because what was too new to index may no longer be.
_VERSION = 100 * _format.VERSION + 1
_TERMS = table("terms", column("rowid"), column("body"))
_CREATE_TERMS = "CREATE VIRTUAL TABLE terms USING fts5(body, tokenize='trigram case_sensitive 1')"


class _Table(SQLModel, registry=registry()):
    """Keeps these tables out of the metadata that every other user of SQLModel shares."""


class Source(_Table, table=True):
    """A file as it was when it was indexed. Its `Said` and its terms have the same id."""

    id: int | None = Field(default=None, primary_key=True)
    key: bytes = Field(unique=True)
    stamp: str


class Said(_Table, table=True):
    id: int = Field(primary_key=True)
    text: str


class Index:
    """Every method blocks, and needs the index's lock to be held."""

    def __init__(self, path: Path, folder: Folder) -> None:
        self._path = path
        self._folder = folder
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=NullPool)

    def find(self, expression: str, limit: int) -> tuple[list[tuple[Item, str]], list[str]]:
        """The latest files that match, each with its text, and why any others were skipped."""
        with suppress(DBAPIError, sqlite3.Error, _OtherVersion):
            return self._find(expression, limit)
        self._discard()
        try:
            return self._find(expression, limit)
        except (DBAPIError, sqlite3.Error) as error:
            self._discard()
            raise OSError(str(getattr(error, "orig", error))) from error

    def forget(self, item: Item) -> None:
        try:
            with self._session() as session:
                for number in session.exec(select(Source.id).where(Source.key == _key(item))).all():
                    _remove(session, number)
                # FTS5 keeps the terms of a deleted row until its segments are merged.
                session.connection().exec_driver_sql("INSERT INTO terms(terms) VALUES('optimize')")
            with closing(self._connect()) as connection:
                connection.execute("VACUUM")
        except (DBAPIError, sqlite3.Error, _OtherVersion):
            self._discard()

    def _find(self, expression: str, limit: int) -> tuple[list[tuple[Item, str]], list[str]]:
        with self._session() as session:
            indexed, problems = self._refresh(session)
            hits = set(session.exec(select(_TERMS.c.rowid).where(_TERMS.c.body.match(expression))))
            latest = [number for number in indexed if number in hits][:limit]
            said = dict(
                session.exec(select(Said.id, Said.text).where(col(Said.id).in_(latest))).all()
            )
        return [(indexed[number], said[number]) for number in latest if number in said], problems

    def _refresh(self, session: Session) -> tuple[dict[int | None, Item], list[str]]:
        """Read the files that have changed. Returns them all by id, the latest first."""
        rows = session.exec(select(Source.key, Source.stamp, Source.id)).all()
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

    def _add(self, session: Session, item: Item) -> int | None:
        said = text.searchable(self._folder.read(item).entries)
        source = Source(key=_key(item), stamp=_stamp(item))
        session.add(source)
        session.flush()
        session.exec(insert(Said), params={"id": source.id, "text": said})
        session.exec(insert(_TERMS), params={"rowid": source.id, "body": text.terms(said)})
        return source.id

    @contextmanager
    def _session(self) -> Iterator[Session]:
        if self._path.is_symlink():
            self._discard()
        _disk.open_plain(self._path, os.O_RDWR | os.O_CREAT).close()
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
    session.exec(delete(Source).where(col(Source.id) == number))
    session.exec(delete(Said).where(col(Said.id) == number))
    session.exec(delete(_TERMS).where(_TERMS.c.rowid == number))


def _key(item: Item) -> bytes:
    return os.fsencode(f"saves/{item.id}" if item.is_save else item.id)


def _stamp(item: Item) -> str:
    return f"{item.stat.st_ino} {item.stat.st_size} {item.stat.st_mtime_ns}"
