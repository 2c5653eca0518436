"""What the gateway keeps: messages on their way, where each chat is, and who is paired."""

import asyncio
import os
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

from generalist.core import StorageError

Statement: TypeAlias = tuple[Any, ...]
"""SQL, and then its parameters."""

_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
-- Each id that was ever taken in, so that none is handled twice.
CREATE TABLE IF NOT EXISTS seen (channel, id, PRIMARY KEY (channel, id)) WITHOUT ROWID;
-- `ticket` is the place in a conversation's queue that the message was about to take.
CREATE TABLE IF NOT EXISTS inbox (number INTEGER PRIMARY KEY, channel, chat, sender, text, ticket);
CREATE INDEX IF NOT EXISTS inbox_by_chat ON inbox (channel, chat);
CREATE TABLE IF NOT EXISTS outbox (number INTEGER PRIMARY KEY, channel, chat, id, text, made);
CREATE INDEX IF NOT EXISTS outbox_by_chat ON outbox (channel, chat);
-- `replies` counts the model's replies in that conversation, as of the latest that was posted.
-- `busy` counts the starts that it has worked through. `stopped`: its last turn had no answer.
CREATE TABLE IF NOT EXISTS chats (
    channel, chat, conversation, speakers, replies DEFAULT 0, busy DEFAULT 0, stopped DEFAULT 0,
    PRIMARY KEY (channel, chat)
);
CREATE TABLE IF NOT EXISTS paired (channel, sender, PRIMARY KEY (channel, sender));
CREATE TABLE IF NOT EXISTS codes (channel, digest, expires);
CREATE TABLE IF NOT EXISTS marks (name PRIMARY KEY, value);
INSERT OR IGNORE INTO marks VALUES ('seal', ?SEAL);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Store:
    """SQLite, on a thread of its own."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "gateway.sqlite"
        self._thread = ThreadPoolExecutor(1, "gateway-store")
        self._database: sqlite3.Connection | None = None

    async def run(self, *statements: Statement) -> Sequence[sqlite3.Row]:
        """All of them or none, synced to disk. Returns the rows of the last."""
        return await asyncio.wrap_future(self._thread.submit(self._transact, statements))

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._close))
        self._thread.shutdown()

    def _transact(self, statements: Sequence[Statement]) -> Sequence[sqlite3.Row]:
        try:
            with self._open() as database:
                return [database.execute(sql, rest).fetchall() for sql, *rest in statements][-1]
        except (sqlite3.Error, OSError) as error:
            remedy = "If it is damaged, move it away; senders must then pair again."
            raise StorageError(f"Cannot use {self._path}: {error}. {remedy}") from None

    def _open(self) -> sqlite3.Connection:
        if self._database:
            return self._database
        for folder in (self._path.parent.parent, self._path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        database = sqlite3.connect(self._path, timeout=10, isolation_level="IMMEDIATE")
        try:
            [(version,)] = database.execute("PRAGMA user_version")
            if version > _VERSION:
                raise StorageError(f"A newer generalist wrote {self._path}. Upgrade to use it.")
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON")
            if not version:
                database.executescript(_SCHEMA.replace("?SEAL", f"x'{os.urandom(32).hex()}'"))
        except BaseException:
            database.close()
            raise
        database.row_factory, self._database = sqlite3.Row, database
        return database

    def _close(self) -> None:
        if self._database:
            self._database.close()
