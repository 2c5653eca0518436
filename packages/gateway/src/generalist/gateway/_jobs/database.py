"""Reaching the job store: SQLite in the profile, or PostgreSQL."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, _serialization
from dbos._error import DBOSException

from generalist.core import ConfigError, StorageError

SERIALIZER = DBOSPortableJSONSerializer()
_CONNECT_SECONDS = 5
_BUSY_SECONDS = 30


def _refuse_pickle(serialized_data: str) -> NoReturn:
    raise StorageError("The job store holds a pickle, which is never loaded.")


# Whatever serializer it is given, DBOS unpickles a row that is labelled as a pickle.
_serialization.DBOSDefaultSerializer.deserialize = _refuse_pickle  # type: ignore[method-assign]


def open_engine(folder: Path, url: str | None) -> sa.Engine:
    """It connects only when it is used."""
    return _postgresql(url) if url else _sqlite(folder / "jobs.sqlite")


def open_client(engine: sa.Engine, application: str) -> DBOSClient:
    """Makes or upgrades the tables first, which a DBOS client leaves to a worker."""
    logging.getLogger("dbos").setLevel(logging.ERROR)
    with explained(engine):
        engine.connect().close()
        DBOS.migrate(engine.url.render_as_string(hide_password=False))
        return DBOSClient(
            system_database_engine=engine,
            serializer=SERIALIZER,
            application_name=application,
            retry_connection_errors=False,
        )


@contextmanager
def explained(engine: sa.Engine) -> Iterator[None]:
    """Turn the database's errors into a `StorageError` of one line, with no password."""
    try:
        yield
    except (sa.exc.SQLAlchemyError, DBOSException) as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
        if engine.dialect.name == "sqlite":
            remedy = "If it is damaged, move it away or restore a backup."
        else:
            remedy = "Check that the server is up, and GENERALIST_JOBS_URL or [jobs] url."
        raise StorageError(
            f"Cannot use the job store {name_of(engine)}: {cause}. {remedy}"
        ) from None


def name_of(engine: sa.Engine) -> str:
    url = engine.url
    if engine.dialect.name == "sqlite":
        return str(url.database)
    return sa.URL.create("postgresql", None, None, url.host, url.port, url.database).__str__()


def _sqlite(path: Path) -> sa.Engine:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # Closing a file would drop the locks that this process has on it.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": "IMMEDIATE"},
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, record: object) -> None:
        connection.execute("PRAGMA foreign_keys=ON")

    return engine


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # An `@` that is not escaped leaves the rest of the password in the host, which errors name.
    if not url or url.get_backend_name() not in ("postgres", "postgresql") or "@" in str(url.host):
        raise ConfigError(
            "GENERALIST_JOBS_URL or [jobs] url must read postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with any @ in the password written %40. Leave it out to use SQLite."
        )
    query = {"connect_timeout": str(_CONNECT_SECONDS), **url.query}
    url = url.set(drivername="postgresql+psycopg", query=query)
    return sa.create_engine(url, pool_pre_ping=True, max_overflow=-1)
