"""One-time codes, and the senders who have used one."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence

from generalist.gateway._chats.store import Statement, Store

_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE = re.compile(r"\s*(?:/?pair\s+)?([a-z2-9]{4})-([a-z2-9]{4})-([a-z2-9]{4})\b", re.IGNORECASE)
_LIFE_SECONDS = 3600


class Pairing:
    def __init__(self, store: Store, channel: str) -> None:
        self._store = store
        self._channel = channel

    async def new_code(self) -> str:
        """It works once, for an hour. With 59 bits, it cannot be guessed in that time."""
        groups = ["".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3)]
        await self._store.run(
            ("DELETE FROM codes WHERE expires < ?", time.time()),
            (
                "INSERT INTO codes VALUES (?, ?, ?)",
                self._channel,
                _digest(groups),
                time.time() + _LIFE_SECONDS,
            ),
        )
        return "-".join(groups)

    async def redeem(self, sender: str, text: str) -> bool:
        """Pair the sender, if `text` begins with a code that is good."""
        if not (code := _CODE.match(text)):
            return False
        good = "FROM codes WHERE channel = ? AND digest = ? AND expires > ?"
        which = self._channel, _digest(code.groups()), time.time()
        return bool(
            await self._store.run(
                (f"INSERT OR IGNORE INTO paired SELECT channel, ? {good}", sender, *which),
                (f"DELETE {good} RETURNING 1", *which),
            )
        )

    async def senders(self) -> list[str]:
        """The first to have paired comes first."""
        query = "SELECT sender FROM paired WHERE channel = ? ORDER BY rowid"
        rows = await self._store.run((query, self._channel))
        return [row["sender"] for row in rows]

    async def unpair(self, sender: str | None) -> bool:
        """With no `sender`, all of them, and the codes that are unused. Says if there were any."""
        changes: list[Statement] = []
        if not sender:
            changes.append(("DELETE FROM codes WHERE channel = ?", self._channel))
            changes.append(("DELETE FROM senders WHERE channel = ?", self._channel))
        paired = "DELETE FROM paired WHERE channel = ? AND sender = coalesce(?, sender) RETURNING 1"
        return bool(await self._store.run(*changes, (paired, self._channel, sender)))


def _digest(groups: Sequence[str]) -> str:
    return hashlib.sha256("".join(groups).upper().encode()).hexdigest()
