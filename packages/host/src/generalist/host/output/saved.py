"""Output of any length, in bounded memory."""

import asyncio

from generalist.core._internal import TextExcerpt
from generalist.host.output.spill import Spill

_BATCH = 1_000_000


class SavedOutput:
    """Holds the ends of an output, and saves the whole in `spill` once it is over `limit`."""

    def __init__(self, limit: int, spill: Spill) -> None:
        self.excerpt = TextExcerpt(limit)
        self._limit = limit
        self._spill = spill
        self._unsaved: list[str] = []
        self._unsaved_length = 0
        self._in_order = asyncio.Lock()

    def add(self, text: str, masked: str) -> None:
        """Take the next piece. What is saved is `masked`, the same with no secrets."""
        self.excerpt.add(text)
        self._unsaved.append(masked)
        self._unsaved_length += len(masked)

    async def make_room(self) -> None:
        """Await this between pieces, so that a flood goes to disk as it comes."""
        if self.excerpt.length > self._limit and self._unsaved_length > _BATCH:
            await self._save()

    async def text(self, room: int) -> str:
        """All of it if that fits in `room` characters, or else its ends and where the whole is."""
        if self.excerpt.length > room:
            await self._save()
        return self.excerpt.text(room, self._spill.whereabouts)

    async def _save(self) -> None:
        async with self._in_order:
            pieces = self._unsaved
            self._unsaved = []
            self._unsaved_length = 0
            await asyncio.to_thread(self._spill.write, pieces)
