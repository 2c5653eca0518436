"""`/memory`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.archive._memory import terms
from generalist.core import SlashCommand, TableShown, TextShown

if TYPE_CHECKING:
    from generalist.archive._memory.memory import Memory

_SNIPPET = 120


class Commands:
    def __init__(self, memory: "Memory") -> None:
        self._memory = memory

    def all(self) -> list[SlashCommand]:
        return [
            SlashCommand("/memory", "Show what memory keeps in this scope", self._status),
            SlashCommand("/memory status", "The same as /memory", self._status),
            SlashCommand("/memory resume", "Start remembering turns in this scope", self._resume),
            SlashCommand("/memory pause", "Stop remembering turns", self._pause),
            SlashCommand("/memory search QUERY", "Find remembered turns", self._search),
            SlashCommand("/memory show ID", "Show a remembered turn", self._show),
            SlashCommand("/memory export [FILE]", "Write this scope's memory out", self._export),
            SlashCommand("/memory forget ID", "Erase a remembered turn", self._forget),
        ]

    async def _status(self, _: str) -> TableShown:
        status = await self._memory.status()
        note = "" if status.capturing else "/memory resume starts remembering turns in this scope."
        return TableShown("Memory", ("What", "Now"), status.rows(), note)

    async def _resume(self, _: str) -> str:
        await self._memory.set_capture(True)
        return (
            "Memory capture is on in this scope. It keeps what you and the assistant say, "
            "secrets included, so use /memory pause before sensitive work."
        )

    async def _pause(self, _: str) -> str:
        await self._memory.set_capture(False)
        return "Memory capture is paused in this scope. What it has kept is still there."

    async def _search(self, query: str) -> TableShown | str:
        episodes = await self._memory.search(query, limit=20)
        if not episodes:
            return "Nothing in this scope's memory matches."
        rows = await asyncio.to_thread(
            tuple, ((e.id, e.when, terms.excerpt(e.text, query, _SNIPPET)) for e in episodes)
        )
        return TableShown("Memory", ("Id", "When", "Text"), rows, "/memory show ID shows one.")

    async def _show(self, id: str) -> TextShown:
        episode = await self._memory.find(id)
        return TextShown(f"{episode.id}, {episode.when}, {episode.outcome}", str(episode))

    async def _export(self, file: str) -> str:
        path = await self._memory.export_file(Path(file.strip("'\"")) if file else None)
        return f"This scope's memory is in {path}. /memory forget does not reach that copy."

    async def _forget(self, id: str) -> str:
        return await self._memory.forget(id)
