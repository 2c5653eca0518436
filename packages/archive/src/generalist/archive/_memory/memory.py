"""One scope's memory, as an extension and as a library."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.archive import _disk
from generalist.archive._memory import recall, terms
from generalist.archive._memory.commands import Commands
from generalist.archive._memory.disclosure import Disclosure
from generalist.archive._memory.episode import Episode, from_turn
from generalist.archive._memory.settings import MemorySettings
from generalist.archive._memory.worker import Worker
from generalist.archive._scope import Scope
from generalist.core import (
    Extension,
    Message,
    Notice,
    NotStored,
    SlashCommand,
    StorageError,
    Tool,
    TurnEnded,
    UserMessage,
    sanitise,
)
from generalist.core._internal import byte_size, clip, one_line

if TYPE_CHECKING:
    from generalist.archive._memory.store import Store

_EXIT_SECONDS = 5
_RECALL_SECONDS = 3
_RECALL_CANDIDATES = 50
_LONGEST_QUERY = 10_000
_SHORTEST_ID = 4


@dataclass(frozen=True, slots=True)
class MemoryStatus:
    """How one scope's memory stands. `bytes` and `path` are of the database that all share."""

    scope: str
    capturing: bool
    recall: str
    episodes: int
    bytes: int
    path: Path

    def rows(self) -> tuple[tuple[str, str], ...]:
        """Names and values, for people."""
        return (
            ("Scope", self.scope),
            ("Capture", "on" if self.capturing else "paused"),
            ("Recall", self.recall),
            ("Episodes", f"{self.episodes:,}"),
            ("Database", f"{self.path} ({byte_size(self.bytes) if self.bytes else 'not made'})"),
        )


class Memory(Extension):
    """The episodes of `scope`, kept under `profile/memory/`, with `/memory` and the archive tools.

    Nothing is stored until capture is turned on or episodes are added. Failures are `StorageError`.
    """

    def __init__(self, profile: Path, scope: Scope, settings: MemorySettings | None = None) -> None:
        self._scope = scope
        self._settings = settings or MemorySettings()
        self._path = profile.absolute() / "memory" / "scoped-episodes.sqlite3"
        self._worker = Worker(self._path)
        self._disclosure = Disclosure(self._worker, profile / "history", scope)
        self._captures: set[asyncio.Future[None]] = set()
        self._warned: set[str] = set()

    async def status(self) -> MemoryStatus:
        capturing, episodes, size = await self._worker.submit(
            lambda store: (*store.state(self._scope.id), _size(self._path))
        ) or (False, 0, 0)
        mode = self._settings.recall
        return MemoryStatus(self._scope.label, capturing, mode, episodes, size, self._path)

    async def set_capture(self, enabled: bool) -> None:
        """Start or stop keeping this scope's turns, in every process and until changed again."""
        await self._worker.submit(
            lambda store: store.set_capture(self._scope.id, enabled), creates=enabled
        )

    async def add(self, episodes: Iterable[Episode]) -> int:
        """Store all of these or none, even while capture is paused. Returns how many were new."""
        listed = list(episodes)
        added = await self._worker.submit(
            lambda store: store.add(self._scope.id, listed), creates=bool(listed)
        )
        return added or 0

    async def search(self, query: str, *, limit: int = 10) -> list[Episode]:
        """Up to 100 episodes that share words with `query`, the best first. It has no syntax."""
        if len(query) > _LONGEST_QUERY:
            raise StorageError(f"A search can be {_LONGEST_QUERY:,} characters at most.")
        found = await self._worker.submit(lambda store: store.search(self._is_ours, query, limit))
        return [each.episode for each in found or ()]

    async def find(self, id: str) -> Episode:
        """The episode with this id, of which four characters can be enough. Raises `NotStored`."""
        id = sanitise(id.strip())
        found = await self._worker.submit(lambda store: store.episodes(self._scope.id, id, 100))
        fitting = [each for each in found or () if each.id == id] or [
            each for each in found or () if len(id) >= _SHORTEST_ID
        ]
        if len(fitting) > 1:
            raise NotStored(f"More than one id starts with {id!r}. Type more of it.")
        if not fitting:
            raise NotStored(
                f"No memory in {self._scope.label} has the id {one_line(id, 70)!r}. "
                "A search shows the ids."
            )
        return fitting[0]

    async def forget(self, id: str) -> str:
        """Erase an episode. Returns what to tell the user of how far the erasure reached."""
        id = (await self.find(id)).id
        erased = await self._worker.submit(lambda store: store.forget(self._scope.id, id))
        pending = (
            " Another process is using the database, so truncating its log is still pending: "
            "the text may stay there until the next forget, or until all have closed it."
        )
        return (
            f"{id} is forgotten.{'' if erased else pending} "
            "Its conversation, any that recalled it, and earlier exports, backups and snapshots "
            "are not changed."
        )

    async def forget_conversation(self, conversation_id: str, outputs: Sequence[str]) -> str:
        try:
            count, erased = await self._worker.submit(
                lambda store: store.forget_source(self._scope.id, conversation_id)
            ) or (0, True)
        except StorageError as error:
            raise StorageError(
                f"{error} Then remove its episodes with `generalist memory forget`."
            ) from error
        if not erased:
            return (
                f"its episodes ({count:,}, whose text may stay in the database's log until the "
                "other processes have closed it)"
            )
        return f"its episodes ({count:,})" if count else ""

    async def export(self) -> str:
        """Every episode of the scope, as the JSON that `import_file` reads."""
        from generalist.archive._memory import exchange

        episodes = await self._worker.submit(lambda store: store.episodes(self._scope.id))
        return await asyncio.to_thread(exchange.export, self._scope.label, episodes or ())

    async def export_file(self, path: Path | None = None) -> Path:
        """Export to a new private file, by default under `profile/memory/exports/`."""
        return await asyncio.to_thread(self._write, path, await self.export())

    async def import_file(self, path: Path) -> int:
        """`add` an export, or the notes of a file such as `MEMORY.md`. Raises `ConfigError`."""
        from generalist.archive._memory import exchange

        return await self.add(await asyncio.to_thread(exchange.read, path))

    def tools(self) -> Sequence[Tool]:
        return self._disclosure.tools()

    def commands(self) -> Sequence[SlashCommand]:
        return Commands(self).all()

    async def turn_started(self, prompt: UserMessage | None) -> UserMessage | None:
        if self._settings.recall != "auto" or not prompt or prompt.author != "user":
            return None
        query = clip(prompt.text, _LONGEST_QUERY)
        current = self._conversation_id
        try:
            async with asyncio.timeout(_RECALL_SECONDS):
                return await self._worker.submit(lambda store: self._recall(store, query, current))
        except Exception as error:
            self._warn(f"Nothing was recalled. {str(error) or 'Memory took too long to answer.'}")
            return None

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        """Queue the turn's episode, and do not wait for it."""
        episode = from_turn(end, messages, self._conversation_id)
        if episode.text:
            capture = self._worker.submit(lambda store: store.capture(self._scope.id, episode))
            self._captures.add(capture)
            capture.add_done_callback(self._captured)

    async def aclose(self) -> None:
        """Finish the captures that are queued, waiting five seconds at most."""
        await self._worker.aclose(_EXIT_SECONDS)
        if unfinished := [capture for capture in self._captures if capture.cancel()]:
            self._warn(f"{self._path} stayed busy. Turns not remembered: {len(unfinished)}.")

    @property
    def _conversation_id(self) -> str:
        return self.host.conversation_id if self.host else ""

    def _is_ours(self, scope: str) -> bool:
        return scope == self._scope.id

    def _recall(self, store: "Store", query: str, conversation_id: str) -> UserMessage | None:
        found = (
            store.search(self._is_ours, query, _RECALL_CANDIDATES) if terms.topics(query) else []
        )
        # The model has this conversation's turns already.
        earlier = [e for e in found if not conversation_id or e.episode.source != conversation_id]
        return recall.note(earlier[: self._settings.recall_limit], query)

    def _write(self, path: Path | None, text: str) -> Path:
        from generalist.archive._memory import exchange

        if path is None:
            stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
            path = self._path.with_name("exports") / f"{self._scope.id}-{stamp}.json"
            with _disk.explained("write", path):
                _disk.make_folder(path.parent)
        path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (it never raises)
        exchange.write(path, text)
        return path

    def _captured(self, capture: "asyncio.Future[None]") -> None:
        self._captures.discard(capture)
        if not capture.cancelled() and (error := capture.exception()):
            self._warn(f"A turn was not remembered. {error}")

    def _warn(self, problem: str) -> None:
        if self.host and problem not in self._warned:
            self._warned.add(problem)
            self.host.emit(Notice(problem, "warning"))


def _size(path: Path) -> int:
    total = 0
    for file in (path, Path(f"{path}-wal")):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total
