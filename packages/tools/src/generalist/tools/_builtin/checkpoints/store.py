"""The project's checkpoints, as the session and the command line use them."""

import asyncio
import shutil
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from generalist.core import ChangedFile, NotStored, Redactor, ReviewedFile, StorageError, ToolCall
from generalist.core._internal import (
    ChangeCounts,
    Checkpoint,
    DoubtfulFile,
    Reverted,
    RevertPlan,
    one_line,
)
from generalist.tools._call_paths import names_at_risk

if TYPE_CHECKING:
    from generalist.tools._builtin.checkpoints.project import ProjectStore

_T = TypeVar("_T")
_MOST_DIFF_CHARACTERS = 64 * 1024
_MOST_FOLDERS_NAMED = 5
_MOST_SMALL_ENTRIES = 15_000
_MOST_SMALL_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class ListedCheckpoint:
    """One row of `generalist checkpoints`."""

    id: str
    taken: float
    occasions: list[str]
    paths: list[str] | None
    """What changed. It is `None` for a snapshot of version 1, which holds the whole project."""


class GitCheckpoints:
    """`Checkpoints` of `project`, kept under `store`, which several processes can share.

    It covers the files that Git would keep, and any that a file tool writes. The project need
    not be a repository, and no `.git` in it is changed. The oldest checkpoints are dropped to
    keep the store under `most_bytes`. Other projects' stores beside it are dropped as they expire.

    `folders` gives the real paths of the granted folders, which are covered as the project is.
    """

    def __init__(
        self,
        project: Path,
        store: Path,
        *,
        most_bytes: int = 1 << 30,
        folders: Callable[[], Sequence[Path]] = tuple,
    ) -> None:
        self._project = project.resolve()
        self._granted = folders
        self.folder = store.resolve()
        self._most_bytes = most_bytes
        self._opened: ProjectStore | None = None
        self._closing: threading.Event | None = None
        """It stops a `prepare`, which nobody should have to wait for in order to quit."""
        self._lock = threading.Lock()
        # One thread keeps the work in order, even if whoever asked for it is interrupted.
        self._thread = ThreadPoolExecutor(1, "generalist-checkpoints")

    @property
    def not_covered(self) -> str:
        folders = list(self._opened.watcher.unwatched) if self._opened else []
        names = [one_line(folder, 200) for folder in folders[:_MOST_FOLDERS_NAMED]]
        if len(folders) > len(names):
            names.append(f"{len(folders) - len(names):,} more folders")
        where = ", ".join([*names, ".git"])
        has_folders = self._granted() or (self._opened and self._opened.watcher.folders)
        covered = "the project and its granted folders" if has_folders else "the project"
        return f"what scripts and commands do in {where} or outside {covered}"

    async def prepare(self) -> None:
        await self._prepare(self._granted())

    async def prepare_if_small(self) -> None:
        """As `prepare`, for when no call may come. It copies the project alone, if it is small."""
        if await asyncio.to_thread(_is_small, self._project):
            await self._prepare(())

    async def _prepare(self, folders: Sequence[Path]) -> None:
        closing = self._closing or threading.Event()
        self._closing = closing
        await self._run(lambda store: store.prepare_unless(closing, folders))

    async def begin(self, id: str) -> None:
        folders = self._granted()
        await self._run(lambda store: store.begin(id, folders))

    async def keep(self, path: Path) -> None:
        await self._run(lambda store: store.keep(path))

    async def keep_named(self, call: ToolCall) -> None:
        if names := names_at_risk(call):
            await self._run(lambda store: store.keep_named(names))

    async def note_written(self, path: Path) -> None:
        await self._run(lambda store: store.note_written(path))

    async def changed_files(
        self, calls: Sequence[ToolCall], redactor: Redactor, *, user_was_asked: bool = False
    ) -> tuple[tuple[ChangedFile, ...], int]:
        return await self._run(
            lambda store: store.changed_files(calls, redactor, user_was_asked=user_was_asked)
        )

    async def count(self, id: str) -> ChangeCounts:
        return await self._run(lambda store: store.count(id))

    async def end(self, calls: Sequence[ToolCall] = (), *, user_was_asked: bool = False) -> None:
        await self._run(lambda store: store.end(calls, user_was_asked=user_was_asked))

    async def diff(
        self,
        changes: Sequence[Checkpoint],
        take_backs: Sequence[Checkpoint] = (),
        *,
        whole: bool = False,
    ) -> str:
        most = None if whole else _MOST_DIFF_CHARACTERS
        return await self._run(lambda store: store.diff(changes, take_backs, most))

    async def review(
        self, changes: Sequence[Checkpoint], take_backs: Sequence[Checkpoint] = ()
    ) -> Sequence[ReviewedFile]:
        return await self._run(lambda store: store.review(changes, take_backs).files())

    async def names(self, changes: Sequence[Checkpoint]) -> Sequence[str]:
        return await self._run(lambda store: store.review(changes, ()).names())

    async def paths_of(
        self, name: str, changes: Sequence[Checkpoint], take_backs: Sequence[Checkpoint] = ()
    ) -> Sequence[str]:
        return await self._run(lambda store: store.review(changes, take_backs).paths_of(name))

    async def plan(
        self, changes: Sequence[Checkpoint], only: Collection[str] = (), *, can_ask: bool = False
    ) -> RevertPlan:
        return await self._run(lambda store: store.plan(changes, only, can_ask=can_ask))

    async def revert(
        self,
        changes: Sequence[Checkpoint],
        agreed: Collection[DoubtfulFile] = (),
        only: Collection[str] = (),
        *,
        can_ask: bool = False,
    ) -> Reverted:
        return await self._run(lambda store: store.revert(changes, agreed, only, can_ask=can_ask))

    async def unfinished(self, change: Checkpoint) -> str:
        return await self._run(lambda store: store.unfinished(change))

    async def forget(self, ids: Collection[str]) -> int:
        from generalist.tools._builtin.checkpoints.project import other_stores_holding

        count = 0
        if (self.folder / "v2").exists():
            count = await self._run(lambda store: store.forget(ids))
        if not ids:
            return 0
        # A conversation of the global scope may have worked in any project.
        for project, folder in await asyncio.to_thread(other_stores_holding, self.folder, ids):
            async with aclosing(GitCheckpoints(project, folder)) as other:
                count += await other._run(lambda store: store.forget(ids))
        return count

    async def aclose(self) -> None:
        closing = self._closing
        self._closing = None
        if closing:
            closing.set()
        if closing or self._opened:
            await self._run(lambda store: store.close())

    def listing(self) -> list[ListedCheckpoint]:
        """The checkpoints in which something changed, the latest first."""
        from generalist.tools._builtin.checkpoints.version_one import GitSnapshots
        from generalist.tools._builtin.checkpoints.versions import without_parent_folders

        def read(store: "ProjectStore") -> list[ListedCheckpoint]:
            listing = []
            for record in store.records.all():
                paths = without_parent_folders(each.path for each in store.changes(record.id))
                if paths:
                    listing.append(
                        ListedCheckpoint(record.id, record.taken, [record.occasion], [*paths])
                    )
            return listing

        old = GitSnapshots(self._project, self.folder / "v1").listing()
        listing = [ListedCheckpoint(id, taken, occasions, None) for id, taken, occasions in old]
        if (self.folder / "v2").exists():
            listing += self._run_here(read)
        return sorted(listing, key=lambda each: -each.taken)

    def name_of(self, typed: str) -> str:
        """The name that checkpoints have for a path, which may start with `..`, `/` or `~`."""
        return self._run_here(lambda store: store.watcher.name_of(typed))

    def paths(self, id: str) -> list[str]:
        """All the files and folders that a checkpoint has a change of."""
        return self._run_here(lambda store: [change.path for change in store.changes(id)])

    def write_out(self, id: str, path: str, output: BinaryIO) -> None:
        """Write a file as it was before a checkpoint's changes."""

        def write(store: "ProjectStore") -> None:
            change = next((each for each in store.changes(id) if each.path == path), None)
            if change is None:
                raise NotStored(f"That checkpoint has no change to {one_line(path, 200)}.")
            output.writelines(store.content(change))

        self._run_here(write)

    def size(self) -> int:
        """The bytes that the store takes."""
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def orphans(self) -> list[Path]:
        """The stores, beside this one, of projects that are gone."""
        from generalist.tools._builtin.checkpoints.project import stores_of_gone_projects

        return stores_of_gone_projects(self.folder.parent)

    async def clear(self) -> None:
        """Delete every checkpoint of this project, and of those that are gone."""
        await self.aclose()
        for folder in (self.folder / "v1", self.folder / "v2", *self.orphans()):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _run(self, work: Callable[["ProjectStore"], _T]) -> _T:
        return await asyncio.wrap_future(self._thread.submit(self._run_here, work))

    def _run_here(self, work: Callable[["ProjectStore"], _T]) -> _T:
        """Do some work in this thread. If the database is damaged, try once more with a new one."""
        # These are imported late, to keep them off the way to the first request.
        import sqlite3

        from generalist.tools._builtin.checkpoints.database import is_damage
        from generalist.tools._builtin.checkpoints.project import ProjectStore

        with self._lock:
            store = self._opened or ProjectStore(self._project, self.folder, self._most_bytes)
            self._opened = store
            try:
                try:
                    return work(store)
                except sqlite3.Error as error:
                    if not is_damage(error):
                        raise
                store.database.start_afresh()
                return work(store)
            except (OSError, sqlite3.Error) as error:
                raise StorageError(
                    f"The checkpoints in {self.folder} failed: {error}. "
                    "They work again by themselves once that is put right."
                ) from None


def _is_small(project: Path) -> bool:
    from generalist.tools._builtin.files.ignoring import holds_home
    from generalist.tools._builtin.files.listing import FolderWalk
    from generalist.tools._builtin.files.paths import PathFilter

    if holds_home(project):
        return False
    size = 0
    for count, entry in enumerate(FolderWalk(project, project, PathFilter())):
        with suppress(OSError):  # It may have gone since its folder was read.
            size += entry.stat(follow_symlinks=False).st_size
        if count > _MOST_SMALL_ENTRIES or size > _MOST_SMALL_BYTES:
            return False
    return True
