"""Deciding which call made each change, and whether it may have been somebody else."""

import ctypes
import os
import struct
import sys
import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

from generalist.core import ToolCall
from generalist.host.git_folders import find_worktree, read_head
from generalist.host.locks import is_locked, lock
from generalist.tools._builtin.checkpoints.database import TURN, ChangeRecords, CheckpointDatabase
from generalist.tools._builtin.checkpoints.known_files import KnownFiles, clock_step
from generalist.tools._builtin.checkpoints.versions import Evidence, FileChange
from generalist.tools._builtin.checkpoints.watcher import ProjectWatcher
from generalist.tools._call_paths import (
    files_used_by_command,
    files_used_by_script,
    possible_paths,
)

# The doubts, as the user is shown them.
_CRASH = "Changed during a call whose end was never recorded, or since then"
_OTHER_SESSION = "Changed while another session was at work too"
_FROM_ELSEWHERE = "Older than the call, so perhaps moved here with no other copy"
_LONG_CALL = "Changed during a long call that did not plainly write them, so perhaps by you"
_QUESTION = "Changed while you were being asked a question"
_LONG_CALL_NANOSECONDS = 5_000_000_000
_LONGEST_PROGRAM = 20_000
# These are from Linux's `statx`.
_CURRENT_FOLDER = -100
_DO_NOT_FOLLOW = 0x100
_BIRTH_TIME = 0x800
_STATX_BYTES = 256
_BIRTH_TIME_OFFSET = 80


class ChangeRecorder:
    """Records the changes that one session's calls make, one call at a time.

    A change belongs to a call only if it was made between that call's `begin` and `end`. Where the
    user or another session may have made it, it gets a doubt, and an undo will ask first. Call the
    methods inside a transaction.
    """

    def __init__(
        self,
        project: Path,
        database: CheckpointDatabase,
        records: ChangeRecords,
        known_files: KnownFiles,
        watcher: ProjectWatcher,
    ) -> None:
        self._project = project
        self._database = database
        self._records = records
        self._known_files = known_files
        self._watcher = watcher
        self._session = uuid.uuid4().hex
        self._session_lock: BinaryIO | None = None
        self._started = 0
        self._record = ""
        self._kept: set[str] = set()
        self._new_since = 0
        """The start of the first call whose changes `new_changes` has not yet given, or 0."""

    def update(
        self, wanted: Collection[str] = (), needed: Collection[str] = (), *, written: str = ""
    ) -> None:
        """Bring the known files up to date, and give what has changed to each running call.

        `wanted` and `needed` are as in `KnownFiles.look`. `written` is a path that a file tool has
        just written.
        """
        calls = self._database.rows("SELECT started, session, record FROM running_calls")
        # A call that crashed may have had folders that this session lacks.
        self._watcher.follow(self._records.folders(record for _, _, record in calls))
        changes, versions = self._known_files.look({*wanted, *self._kept}, needed)
        changes = [
            replace(change, evidence=Evidence.FILE_TOOL) if change.path == written else change
            for change in changes
        ]
        for started, session, record in calls:
            doubt = _OTHER_SESSION if len(calls) > 1 else ""
            if not self._is_running(started, session):
                doubt = _CRASH
                self._forget_call(started, session)
            if record and changes:
                covered = self._with_doubts(self._covered_by(record, changes), started, doubt)
                self._records.add_changes(record, covered, started)
        self._known_files.save(versions)
        self._known_files.skip_to_end()

    def begin(self, record: str, folders: Collection[str] = ()) -> None:
        """Start a call that can change the project and these granted folders.

        With no `record`, this only tells other sessions that we are at work.
        """
        self.abandon()
        self._watcher.follow(folders)
        self.update()
        self._hold_session_lock()
        if record:
            self._records.add(record, TURN, branch_of(self._project))
            self.note_folders(record, folders)
        self._started = time.time_ns()
        self._new_since = self._new_since or self._started
        self._record = record
        query = "INSERT INTO running_calls VALUES (?, ?, ?)"
        self._database.rows(query, self._started, self._session, record)

    def note_folders(self, record: str, folders: Collection[str]) -> None:
        """Store that a record covers these folders, and the branch that each is on now."""
        for folder in folders:
            self._records.add_place(record, folder, branch_of(Path(folder)))

    def keep(self, path: str) -> bool:
        """Keep a copy of a file until the call ends. False means that it exists and has none."""
        if path not in self._kept:
            self.refresh_unwatched([path])
            self._kept.add(path)
            if self._record:
                self._records.add_place(self._record, self._watcher.absolute(path))
        self.update()
        version = self._known_files.version(path)
        return version is None or version.copy is not None

    def refresh_unwatched(self, paths: Collection[str], needed: Collection[str] = ()) -> None:
        """Look at paths that nothing watches. What has changed there is blamed on no call."""
        self.update(needed=needed)
        unwatched = {path for path in paths if not self._watcher.watches(path)}
        self._known_files.save(self._known_files.look_at(unwatched, unwatched, needed)[1])

    def forget_unwatched(self, paths: Collection[str]) -> None:
        """Drop the paths that nothing watches, since nothing would keep them up to date."""
        unwatched = (path for path in paths if not self._watcher.watches(path))
        self._known_files.save(dict.fromkeys(self._known_files.not_in_other_folders(unwatched)))

    def new_changes(self, calls: Sequence[ToolCall], *, user_was_asked: bool) -> list[FileChange]:
        """What has changed since this was last asked, with the doubts that `end` would give.

        That can span several calls of this class, since recording stops while a question waits.
        """
        self.update()
        since = self._new_since or self._started
        self._new_since = 0
        # The doubts are stored too, so that they hold if the session dies before `end`.
        if changes := self._records.take_changes_of_call(self._record, self._started):
            arguments = _CallEvidence(calls, self._project)
            doubt = self._doubt(user_was_asked=user_was_asked)
            weighed = [self._weighed(change, arguments, doubt) for change in changes]
            self._records.add_changes(self._record, weighed, self._started)
        return self._records.changes_since(self._record, since)

    def end(self, calls: Sequence[ToolCall] = (), *, user_was_asked: bool = False) -> None:
        self.update()
        self._weigh_evidence(calls, self._doubt(user_was_asked=user_was_asked))
        self._records.note_branch(self._record, branch_of(self._project))
        self.note_folders(self._record, self._records.folders([self._record]))
        self._forget_call(self._started, self._session)
        self.forget_unwatched(self._kept)
        self.abandon()

    def abandon(self) -> None:
        """Stop recording. If the end was not stored, the next update takes it for a crash."""
        self._started = 0
        self._kept = set()

    def close(self) -> None:
        if self._session_lock:
            (self._database.folder / f"{self._session}.session").unlink(missing_ok=True)
            self._session_lock.close()
        self._session_lock = None

    def _covered_by(self, record: str, changes: list[FileChange]) -> list[FileChange]:
        """The changes, less those in granted folders that the record's session does not have.

        At the first look into a folder, all its files seem new. No running call has made them.
        """
        if not self._watcher.folders:
            return changes
        places = self._records.places(record)
        return [
            change
            for change in changes
            if (not change.is_folder and self._watcher.absolute(change.path) in places)
            or not self._watcher.is_only_in_other_folders(change.path, places)
        ]

    def _with_doubts(self, changes: list[FileChange], started: int, doubt: str) -> list[FileChange]:
        """The changes, each with `doubt`, or else with a doubt if its file predates the call."""
        if doubt:
            return [replace(change, doubt=doubt) for change in changes]
        were_here = {change.before.identity for change in changes if change.before}
        inodes = {change.before.inode for change in changes if change.before}

        def is_from_elsewhere(change: FileChange) -> bool:
            after = change.after
            if after is None or change.is_folder or after.identity in were_here:
                return False
            if change.before is None and self._known_files.holds(after.copy):
                return False
            absolute = self._watcher.absolute(change.path)
            born = None if after.inode in inodes else _birth_time(absolute)
            oldest = min(after.modified, born or after.modified)
            return oldest < started - clock_step(oldest)

        return [
            replace(change, doubt=_FROM_ELSEWHERE if is_from_elsewhere(change) else "")
            for change in changes
        ]

    def _weigh_evidence(self, calls: Sequence[ToolCall], doubt_if_not_meant: str) -> None:
        """Store what the calls' arguments say about each change that was made while they ran."""
        changes = self._records.take_changes_of_call(self._record, self._started)
        if not changes:
            return
        arguments = _CallEvidence(calls, self._project)
        weighed = [self._weighed(change, arguments, doubt_if_not_meant) for change in changes]
        # What the call made may be a copy of one of these, which the user may delete later.
        for word in arguments.paths:
            name = self._watcher.name_of(word)
            for path in (name, f"{name}/"):
                if version := self._known_files.version(path):
                    weighed.append(FileChange(path, version, version, evidence=Evidence.MENTIONED))
        self._records.add_changes(self._record, weighed, self._started)

    def _doubt(self, *, user_was_asked: bool) -> str:
        """Why a change that the running call did not plainly make may be the user's."""
        if user_was_asked:
            return _QUESTION
        return _LONG_CALL if time.time_ns() - self._started > _LONG_CALL_NANOSECONDS else ""

    def _weighed(
        self, change: FileChange, arguments: "_CallEvidence", doubt_if_not_meant: str
    ) -> FileChange:
        folder = self._watcher.granted_folder_of(change.path)
        # Any absolute path in the call would mention the folders above a granted one.
        within = replace(change, path=change.path.removeprefix(folder))
        evidence = change.evidence or arguments.evidence_for(within)
        doubt = "" if evidence >= Evidence.MEANT else doubt_if_not_meant
        return replace(change, doubt=change.doubt or doubt, evidence=evidence)

    def _forget_call(self, started: int, session: str) -> None:
        query = "DELETE FROM running_calls WHERE started = ? AND session = ?"
        self._database.rows(query, started, session)

    def _hold_session_lock(self) -> None:
        """Show other sessions that this one is alive. The lock ends however the process does."""
        path = self._database.folder / f"{self._session}.session"
        if self._session_lock and path.exists():
            return
        self.close()
        for other in self._database.folder.glob("*.session"):
            if not self._is_alive(other.stem):
                other.unlink(missing_ok=True)
        self._session_lock = path.open("wb")
        lock(self._session_lock)

    def _is_running(self, started: int, session: str) -> bool:
        if session == self._session:
            return started == self._started
        return self._is_alive(session)

    def _is_alive(self, session: str) -> bool:
        try:
            with (self._database.folder / f"{session}.session").open("rb") as file:
                return is_locked(file)
        except FileNotFoundError:
            return False


class _CallEvidence:
    """What the arguments of some calls say about the files that changed while they ran."""

    def __init__(self, calls: Sequence[ToolCall], project: Path) -> None:
        self._uses = []
        self.paths: set[str] = set()
        """Every word that could be a path."""
        readers = {"command": files_used_by_command, "code": files_used_by_script}
        self._given: set[str] = set()
        """The names of the files that were given to tools which run no program."""
        for call in calls:
            if readers.keys().isdisjoint(call.arguments):
                texts = (each for each in call.arguments.values() if isinstance(each, str))
                self._given.update(text.rpartition("/")[2] for text in texts)
            for name, files_used_by in readers.items():
                program = call.arguments.get(name)
                if isinstance(program, str):
                    self._uses.append(files_used_by(program[:_LONGEST_PROGRAM], project))
                    self.paths.update(possible_paths(program[:_LONGEST_PROGRAM]))
        self._names = {name for path in self.paths for name in path.split("/")}

    def evidence_for(self, change: FileChange) -> Evidence:
        is_mentioned = not self._names.isdisjoint(change.path.strip("/").split("/"))
        is_given = not change.is_folder and change.path.rpartition("/")[2] in self._given
        is_written = is_given or any(use.changes(change.path) for use in self._uses)
        if is_written or (is_mentioned and (change.after is None or change.is_folder)):
            return Evidence.MEANT
        return Evidence.MENTIONED if is_mentioned else Evidence.NONE


def branch_of(folder: Path) -> str:
    """Git's `HEAD` for the repository that a folder is in, or an empty string."""
    return read_head(find_worktree(folder) or folder)


def _birth_time(path: str) -> int | None:
    """When a file was made, in nanoseconds, or `None` if the file system does not say.

    Unlike a file's other times, this stays the same through a move and an edit.
    """
    if sys.platform != "linux":
        try:
            return int(os.lstat(path).st_birthtime * 1e9)
        except OSError:
            return None
    # On Linux only `statx` gives it, which Python does not offer.
    statx = getattr(_libc(), "statx", None)
    result = ctypes.create_string_buffer(_STATX_BYTES)
    if not statx or statx(_CURRENT_FOLDER, os.fsencode(path), _DO_NOT_FOLLOW, _BIRTH_TIME, result):
        return None
    (known_fields,) = struct.unpack_from("I", result)
    seconds, nanoseconds = struct.unpack_from("qI", result, _BIRTH_TIME_OFFSET)
    if not (known_fields & _BIRTH_TIME and seconds):
        return None
    return int(seconds * 1_000_000_000 + nanoseconds)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
