"""Opening a private SQLite file that processes share, and bringing its schema up to date."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from generalist.host.files import make_private_folder
from generalist.host.locks import locked


class NewerDatabase(Exception):
    """A later release wrote the file, which has been left untouched. The caller says so."""

    def __init__(self, version: int) -> None:
        super().__init__(f"Its schema has version {version}.")
        self.version = version


def open_database(
    path: Path,
    migrations: Sequence[Sequence[str]],
    *,
    timeout: float,
    prepare: Callable[[sqlite3.Connection, int], None] | None = None,
    lock_file: Path | None = None,
    check_same_thread: bool = True,
) -> sqlite3.Connection:
    """A connection in WAL and autocommit modes. The file and its folders are made if missing.

    `migrations[n]` holds the statements that take the schema from version n to n + 1. Those that
    are due run in one transaction. Before that, `prepare` gets the connection and the version
    found, to set pragmas and define functions. `timeout` is how long to wait for other writers.

    Raises `NewerDatabase`, `sqlite3.Error` or `OSError`.
    """
    make_private_folder(path.parent)
    # Processes take turns here, because SQLite does not wait to switch a file to WAL.
    with locked(lock_file or path.with_suffix(".lock")):
        # Closing any descriptor of a file that exists would drop SQLite's own locks on it.
        if not os.path.lexists(path):
            path.touch(0o600)
        connection = sqlite3.connect(
            path, timeout=timeout, isolation_level=None, check_same_thread=check_same_thread
        )
        try:
            version = _version(connection, len(migrations))
            if prepare:
                prepare(connection, version)
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            if version < len(migrations):
                _migrate(connection, migrations)
        except BaseException:
            connection.close()
            raise
    return connection


def _version(connection: sqlite3.Connection, newest: int) -> int:
    [(version,)] = connection.execute("PRAGMA user_version").fetchall()
    if version > newest:
        raise NewerDatabase(version)
    return int(version)


def _migrate(connection: sqlite3.Connection, migrations: Sequence[Sequence[str]]) -> None:
    connection.execute("BEGIN IMMEDIATE")
    # A release that takes no lock file may have got here first, so the version is read again.
    for statements in migrations[_version(connection, len(migrations)) :]:
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(migrations)}")
    connection.commit()
