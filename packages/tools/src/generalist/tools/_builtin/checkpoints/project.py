"""One session's use of a project's checkpoints, and the removal of stores that have expired."""

import os
import shutil
import sqlite3
import stat
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from generalist.core import ChangedFile, NotStored, Redactor, StorageError, ToolCall, ToolError
from generalist.core._internal import (
    ChangeCounts,
    Checkpoint,
    DoubtfulFile,
    Reverted,
    RevertPlan,
    byte_size,
)
from generalist.host.locks import locked
from generalist.tools._builtin.checkpoints import diffing, planning, version_one
from generalist.tools._builtin.checkpoints.change_list import ChangeList
from generalist.tools._builtin.checkpoints.changed_files import changed_files, count_changes
from generalist.tools._builtin.checkpoints.database import (
    KEPT_DAYS,
    RESTORE,
    TURN,
    ChangeRecord,
    ChangeRecords,
    CheckpointDatabase,
    FileCopies,
    Stopped,
)
from generalist.tools._builtin.checkpoints.known_files import KnownFiles
from generalist.tools._builtin.checkpoints.planning import LastCopyFinder, RestorePlan, RestoreStep
from generalist.tools._builtin.checkpoints.recorder import ChangeRecorder, branch_of
from generalist.tools._builtin.checkpoints.restoring import FileRestorer
from generalist.tools._builtin.checkpoints.versions import (
    Evidence,
    FileChange,
    FileVersion,
    as_folder,
    is_same,
    net_changes,
    without_parent_folders,
)
from generalist.tools._builtin.checkpoints.watcher import ProjectWatcher

_SECONDS_BETWEEN_TIDYING = 60 * 60
_MARKER = "project"
# A call waits while its files are copied, so removing a huge build folder must not copy it all.
_MOST_BYTES_NAMED = 256 * 1024 * 1024
_DAY = 24 * 60 * 60
# The agent may have deleted the project by mistake, or its disk may be unplugged.
_DAYS_AFTER_PROJECT_IS_GONE = 7


class ProjectStore:
    """Does the work of `GitCheckpoints`, under the same names.

    Its methods block, and must run one at a time. It is imported only when first needed, since it
    brings in SQLite.
    """

    def __init__(self, project: Path, store: Path, most_bytes: int) -> None:
        self._project = project
        self._store = store
        # Half of the store is for the files as they are, and half for what they were before.
        self._budget = most_bytes // 2
        self.database = CheckpointDatabase(store / "v2")
        self.watcher = ProjectWatcher(project, store, self.database.is_unwanted)
        self._copies = FileCopies(self.database)
        self.records = ChangeRecords(self.database, self._copies, most_bytes)
        self._known_files = KnownFiles(
            self.database, self._copies, self.records, self.watcher, self._budget
        )
        self._recorder = ChangeRecorder(
            project, self.database, self.records, self._known_files, self.watcher
        )
        self._tidied = 0.0

    def prepare(self, folders: Sequence[Path] = ()) -> None:
        with self._transaction():
            self.watcher.follow(map(as_folder, folders))
            self._recorder.update()

    def prepare_unless(self, unwanted: threading.Event, folders: Sequence[Path]) -> None:
        """As `prepare`, but it stops and stores nothing once `unwanted` is set."""
        with suppress(Stopped), self.database.stopping_at(unwanted):
            self.prepare(folders)

    def begin(self, record: str, folders: Sequence[Path]) -> None:
        with self._transaction():
            self._recorder.begin(record, [as_folder(folder) for folder in folders])

    def keep(self, path: Path) -> None:
        with self._transaction():
            is_safe = self._recorder.keep(self.watcher.relative(str(path)))
        if not is_safe and path.is_file() and path.stat().st_size > self._budget:
            raise ToolError(
                f"{path} is over {byte_size(self._budget)}, so no copy can be kept for /undo. "
                "If it is meant to be replaced for good, delete it first."
            )

    def keep_named(self, names: Collection[str]) -> None:
        with self._transaction():
            if paths := self._known_files.without_copies(names, _MOST_BYTES_NAMED):
                self._recorder.update(paths)

    def note_written(self, path: Path) -> None:
        with self._transaction():
            self._recorder.update(written=self.watcher.relative(str(path)))

    def changed_files(
        self, calls: Sequence[ToolCall], redactor: Redactor, *, user_was_asked: bool
    ) -> tuple[tuple[ChangedFile, ...], int]:
        with self._transaction():
            changes = self._recorder.new_changes(calls, user_was_asked=user_was_asked)
        return changed_files(net_changes(changes), self._copies, redactor)

    def count(self, id: str) -> ChangeCounts:
        return count_changes(self.changes(id), self._copies)

    def end(self, calls: Sequence[ToolCall], *, user_was_asked: bool) -> None:
        try:
            with self._transaction():
                self._recorder.end(calls, user_was_asked=user_was_asked)
        finally:
            self._recorder.abandon()

    def diff(
        self,
        checkpoints: Sequence[Checkpoint],
        take_backs: Sequence[Checkpoint],
        most_characters: int | None,
    ) -> str:
        changes = self._standing_changes(checkpoints, take_backs)
        return diffing.describe(changes, self._copies, most_characters)

    def review(
        self, checkpoints: Sequence[Checkpoint], take_backs: Sequence[Checkpoint]
    ) -> ChangeList:
        return ChangeList(self._standing_changes(checkpoints, take_backs), self._copies)

    def plan(
        self, checkpoints: Sequence[Checkpoint], only: Collection[str], *, can_ask: bool
    ) -> RevertPlan:
        with self._transaction():
            _, plan = self._plan_restore(self._records_of(checkpoints), only, can_ask=can_ask)
        steps = plan.steps
        certain = without_parent_folders(step.path for step in steps if not step.doubt)
        doubts = tuple(_doubt_of(step) for step in steps if step.doubt and not step.is_folder)
        return RevertPlan(tuple(path for path in certain if not path.endswith("/")), doubts)

    def revert(
        self,
        checkpoints: Sequence[Checkpoint],
        agreed: Collection[DoubtfulFile],
        only: Collection[str],
        *,
        can_ask: bool,
    ) -> Reverted:
        """Take back the changes that are certain, and those whose doubts were `agreed` to.

        The restore gets a record of its own, through which it can be redone. A revert of `only`
        some paths stands by itself, and is no part of an undo or a redo.
        """
        id = uuid.uuid4().hex[:12]
        self.prepare()
        with locked(self.database.folder / "restoring.lock"):
            # All that will be replaced is on the disk before any file is touched.
            with self._transaction(durable=True):
                records = self._records_of(checkpoints)
                changes, plan = self._plan_restore(records, only, can_ask=can_ask)
                steps = _allowed(plan.steps, set(agreed))
                undoes = "" if only else records[-1].id
                self.records.add(id, RESTORE, branch_of(self._project), undoes)
                self._recorder.note_folders(id, self.records.folders(each.id for each in records))
                self.records.add_changes(id, self._changes_by(steps))
                self._recorder.begin("")
            restorer = FileRestorer(self._project, self._copies, _folder_modes(changes))
            try:
                restorer.remove_temporary_files(change.path for change in changes)
                restorer.restore(steps)
                with self._transaction():
                    self._recorder.end()
                    if not (restorer.failed or only):
                        self.records.mark_taken_back(record.id for record in records)
            finally:
                self._recorder.abandon()
        return _outcome(id, plan, steps, restorer)

    def unfinished(self, checkpoint: Checkpoint) -> str:
        """The id of the last restore that set out to take this back and still stands, if any."""
        with self._transaction():
            try:
                attempts = self.records.attempts(self._records_of([checkpoint])[-1].id)
            except NotStored:
                return ""
        return attempts[-1].id if attempts else ""

    def forget(self, ids: Collection[str]) -> int:
        """Erase these records, and each copy that only they needed."""
        with self.database.erasing(), self._transaction():
            count = self.records.forget(ids)
            running = self.database.rows("SELECT 1 FROM running_calls")
            is_unused = not (running or self.records.all())
            if count and not is_unused:
                # The store may still know a file as those calls left it, and not as it is now.
                self._recorder.update()
                self._copies.drop_unused()
        # A store is filled before any call needs it, so it may have copies and never a record.
        if is_unused:
            self.close()
            shutil.rmtree(self.database.folder)
        return count

    def changes(self, id: str) -> list[FileChange]:
        return self._changes_in([self.records.get(id)])

    def content(self, change: FileChange) -> Iterator[bytes]:
        """The content of a file as it was before a change."""
        if not (change.before and change.before.copy):
            raise NotStored(f"That checkpoint has no copy of {change.path}.")
        return self._copies.parts(change.before.copy, change.before.size)

    def close(self) -> None:
        self._recorder.close()
        self.watcher.close()
        self._known_files.start_over()
        self.database.close()

    @contextmanager
    def _transaction(self, *, durable: bool = False) -> Iterator[None]:
        try:
            with self.database.transaction(durable=durable):
                self._tidy_if_due()
                yield
        except BaseException:
            self._known_files.start_over()
            raise

    def _tidy_if_due(self) -> None:
        if time.time() - self._tidied > _SECONDS_BETWEEN_TIDYING:
            _mark_as_used(self.database.folder, self._project)
            for folder in set(_expired_stores(self._store.parent)) - {self.database.folder}:
                shutil.rmtree(folder, ignore_errors=True)
            self._known_files.drop_unused_folders()
            self.records.drop_old()
            self._tidied = time.time()

    def _records_of(self, checkpoints: Sequence[Checkpoint]) -> list[ChangeRecord]:
        records = []
        for checkpoint in checkpoints:
            if version_one.is_snapshot_id(checkpoint.before):
                record = self._convert(checkpoint)
            else:
                record = self.records.get(checkpoint.before)
            # A restore that was cut off and tried again has a record for each attempt.
            records += self.records.attempts(record.undoes) or [record]
        return records

    def _convert(self, checkpoint: Checkpoint) -> ChangeRecord:
        """Make a record of two snapshots. One whose turn never ended reaches to the present."""
        has_end = version_one.is_snapshot_id(checkpoint.after)
        id = checkpoint.before[:6] + (checkpoint.after[:6] if has_end else "000000")
        if not self.records.has(id):
            self._recorder.update()
            after = checkpoint.after if has_end else self._present_files()
            snapshots = version_one.GitSnapshots(self._project, self._store / "v1")
            self.records.add_changes(id, snapshots.changes(checkpoint.before, after, self._copies))
            self.records.add(id, TURN, "")
        return self.records.get(id)

    def _present_files(self) -> dict[str, FileVersion | None]:
        return {path: self._known_files.version(path) for path in self._known_files.paths()}

    def _changes_in(self, records: Sequence[ChangeRecord]) -> list[FileChange]:
        return net_changes(self._history_of(records))

    def _standing_changes(
        self, checkpoints: Sequence[Checkpoint], take_backs: Sequence[Checkpoint]
    ) -> list[FileChange]:
        """The net changes of `checkpoints`, but for those that `take_backs` have undone."""
        with self._transaction():
            self._recorder.update()
            changes = self._changes_in(self._records_of(checkpoints))
            restores = self._history_of(self._records_of(take_backs))
        now = {restore.path: restore.after for restore in restores}
        return [each for each in changes if is_same(now.get(each.path, each.after), each.after)]

    def _history_of(self, records: Sequence[ChangeRecord]) -> list[FileChange]:
        return [each for record in records for each in self.records.changes(record.id)]

    def _plan_restore(
        self, records: Sequence[ChangeRecord], only: Collection[str], *, can_ask: bool
    ) -> tuple[list[FileChange], RestorePlan]:
        """The net changes of these records, and the plan that takes them back."""
        needed = {record.id for record in records}
        # This session may have been started without the folders that those turns had.
        self.watcher.follow(self.records.folders(needed))
        self._recorder.update(needed=needed)
        history = self._history_of(records)
        changes = net_changes(history)
        if can_ask:
            changes = [planning.doubted_unless_meant(change) for change in changes]
        if only:  # The user has named these, so none was changed only in passing.
            changes = [replace(c, evidence=Evidence.MEANT) for c in changes if c.path in only]
        paths = {change.path for change in history}
        self._recorder.refresh_unwatched(paths, needed)
        # What a restore replaces is copied even if it is ignored or large, for a redo.
        replaced = {change.path for change in changes if planning.can_be_restored(change)}
        self._recorder.update(replaced, needed)
        files = {path: self._known_files.version(path) for path in paths}
        self._recorder.forget_unwatched(paths)
        plan = planning.plan_restore(changes, files, self._other_branch_test(records))
        plan.steps = LastCopyFinder(history, files, self._copies).add_doubts(plan)
        return changes, plan

    def _other_branch_test(self, records: Sequence[ChangeRecord]) -> Callable[[str], bool]:
        """A test of whether a path's repository has left the branch that these records had."""
        project = as_folder(self._project)
        branches = {project: {record.branch for record in records}}
        for record in records:
            for path, branch in self.records.places(record.id).items():
                if path.endswith("/"):
                    branches.setdefault(path, set()).add(branch)
        has_left = {}
        for folder, earlier in branches.items():
            now = branch_of(Path(folder))
            has_left[folder] = bool(now and earlier - {"", now})

        def is_on_other_branch(path: str) -> bool:
            holding = filter(self.watcher.absolute(path).startswith, has_left)
            return has_left[max(holding, key=len, default=project)]

        return is_on_other_branch

    def _changes_by(self, steps: Sequence[RestoreStep]) -> Iterator[FileChange]:
        """What a restore is about to change, for its own record."""
        for step in steps:
            if step.source:
                yield FileChange(step.source, step.target, None, evidence=Evidence.FILE_TOOL)
        for step in steps:
            target = step.target and step.target._replace(is_ignored=False)
            yield FileChange(step.path, step.now, target, evidence=Evidence.FILE_TOOL)


def _doubt_of(step: RestoreStep) -> DoubtfulFile:
    """It names the file's present state, so that the user's yes does not cover a later save."""
    state = (step.now.identity, step.now.copy) if step.now else None
    return DoubtfulFile(step.path, step.doubt, repr(state))


def _allowed(steps: Sequence[RestoreStep], agreed: Collection[DoubtfulFile]) -> list[RestoreStep]:
    """The steps that may be taken.

    A folder holds no bytes, so one that is in doubt goes back whenever the user agrees to any file.
    """
    return [
        replace(step, doubt="")
        for step in steps
        if not step.doubt or _doubt_of(step) in agreed or (step.is_folder and agreed)
    ]


def _folder_modes(changes: Sequence[FileChange]) -> dict[str, int]:
    return {
        change.path: stat.S_IMODE(change.before.mode)
        for change in changes
        if change.is_folder and change.before
    }


def _outcome(
    id: str, plan: RestorePlan, allowed: Sequence[RestoreStep], restorer: FileRestorer
) -> Reverted:
    touched = [path for step in restorer.done for path in (step.path, step.source)]
    named = set(without_parent_folders(touched))
    done = sorted((step for step in restorer.done if step.path in named), key=lambda s: s.path)
    tried = {step.path for step in allowed}
    return Reverted(
        id,
        restored=tuple(step.path for step in done if step.target and not step.source),
        moved=tuple(step.path for step in done if step.source),
        deleted=tuple(step.path for step in done if not step.target),
        left=tuple(s.path for s in plan.steps if s.path not in tried and not s.is_folder),
        blocked=without_parent_folders(restorer.blocked),
        failed=restorer.failed,
        lost=without_parent_folders(change.path for change in plan.lost),
        ignored=without_parent_folders(change.path for change in plan.ignored),
        linked=restorer.still_linked,
    )


def _mark_as_used(folder: Path, project: Path) -> None:
    """Note in the store which project it is for. The note's time is that of its last use."""
    (folder / _MARKER).write_bytes(os.fsencode(project))


def _expired_stores(stores: Path) -> Iterator[Path]:
    """The folders, under that of all stores, that are past their time."""
    for marker in stores.glob(f"*/v2/{_MARKER}"):
        with suppress(OSError):
            days = _DAYS_AFTER_PROJECT_IS_GONE if _is_gone(marker) else KEPT_DAYS
            if _is_older(marker, days):
                yield marker.parent
    for snapshots in stores.glob("*/v1/refs/snapshots"):
        with suppress(OSError):
            if all(_is_older(path, KEPT_DAYS) for path in (snapshots, *snapshots.iterdir())):
                yield snapshots.parent.parent


def stores_of_gone_projects(stores: Path) -> list[Path]:
    return [marker.parent for marker in stores.glob(f"*/v2/{_MARKER}") if _is_gone(marker)]


def other_stores_holding(store: Path, ids: Collection[str]) -> list[tuple[Path, Path]]:
    """The project and the folder of each store beside this one that has any of these records."""
    found = []
    for marker in store.parent.glob(f"*/v2/{_MARKER}"):
        if marker.parent.parent == store:
            continue
        database = CheckpointDatabase(marker.parent)
        # Trouble with an unrelated project's store must not fail a deletion.
        with suppress(OSError, sqlite3.Error, StorageError), closing(database):
            if any(id in ids for (id,) in database.rows("SELECT id FROM records")):
                found.append((Path(os.fsdecode(marker.read_bytes())), marker.parent.parent))
    return found


def _is_gone(marker: Path) -> bool:
    return not os.path.isdir(marker.read_bytes() or b"/")  # noqa: PTH112 (`Path` may raise)


def _is_older(path: Path, days: int) -> bool:
    return time.time() - path.stat().st_mtime > days * _DAY
