"""The job store's database: SQLite in the profile, or PostgreSQL.

DBOS makes the tables for jobs and schedules. The table of cards is the only one of our own.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, _serialization
from dbos import error as dbos_errors

from generalist.core import ConfigError, StorageError
from generalist.host.files import make_private_folder

SERIALIZER = DBOSPortableJSONSerializer()
_CONNECT_SECONDS = 5
_BUSY_SECONDS = 30


def _refuse_pickle(serialized_data: str) -> NoReturn:
    raise StorageError("The job store holds a pickle, which is never loaded.")


# Whatever serializer it is given, DBOS unpickles a row that is labelled as a pickle, so whoever
# can write to the database could run code in every process that reads it. DBOS has no setting
# against that. So this patches a private name, and pyproject.toml pins DBOS to one minor version.
_serialization.DBOSDefaultSerializer.deserialize = _refuse_pickle  # type: ignore[method-assign]


def open_engine(folder: Path, url: str | None) -> sa.Engine:
    """The engine connects only when it is used."""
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
    except (sa.exc.SQLAlchemyError, dbos_errors.DBOSException) as error:
        cause = str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
        if engine.dialect.name == "sqlite":
            remedy = "If it is damaged, move it away or restore a backup."
        else:
            remedy = "Check that the server is up, and GENERALIST_JOBS_URL or [jobs] url."
        raise StorageError(
            f"Cannot use the job store {_name_of(engine)}: {cause}. {remedy}"
        ) from None


def _name_of(engine: sa.Engine) -> str:
    url = engine.url
    if engine.dialect.name == "sqlite":
        return str(url.database)
    return str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def _sqlite(path: Path) -> sa.Engine:
    make_private_folder(path.parent)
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


CARD_VERSION = 1
CARDS = sa.Table(
    "generalist_cards",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    # These two are JSON strings, so that any database takes any text or folder name.
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("place", sa.Text, nullable=False),
    # Its job's id is chosen ahead, so that handing it over is one write, and can be repeated.
    sa.Column("job", sa.Text, nullable=False),
    sa.Column("earlier_job", sa.Text, nullable=False),
    sqlite_autoincrement=True,  # A removed card's number is never used again.
)


def create_cards_table(engine: sa.Engine) -> None:
    if sa.inspect(engine).has_table(CARDS.name):
        return
    # On PostgreSQL, the slower of two processes fails in spite of IF NOT EXISTS.
    with suppress(sa.exc.IntegrityError), engine.begin() as connection:
        connection.execute(sa.schema.CreateTable(CARDS, if_not_exists=True))
