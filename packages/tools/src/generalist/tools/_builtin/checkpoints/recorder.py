"""Deciding whose each change is. It is a call's only if it was made while that call ran."""

import ctypes
import fcntl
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
from generalist.tools._builtin.call_paths import (
    files_used_by_command,
    files_used_by_script,
    possible_paths,
)
from generalist.tools._builtin.checkpoints.database import TURN, ChangeRecords, CheckpointDatabase
from generalist.tools._builtin.checkpoints.known_files import KnownFiles, ProjectWatcher, clock_step
from generalist.tools._builtin.checkpoints.versions import Evidence, FileChange

_CRASH = "Changed during a call whose end was never recorded, or since then"
_OTHER_SESSION = "Changed while another session was at work too"
_FROM_ELSEWHERE = "Older than the call, so perhaps moved here with no other copy"
_LONG_CALL = "Changed during a long call that did not plainly write them, so perhaps by you"
_QUESTION = "Changed while you were being asked a question"
_LONG_CALL_NANOSECONDS = 5_000_000_000
_LONGEST_PROGRAM = 20_000
_CURRENT_FOLDER = -100
_DO_NOT_FOLLOW = 0x100
_BIRTH_TIME = 0x800
_STATX_BYTES = 256
_BIRTH_TIME_OFFSET = 80


class ChangeRecorder:
    """Records for one session, one call at a time. Call its methods inside a transaction."""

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
        self._sign_of_life: BinaryIO | None = None
        self._started = 0
        self._record = ""
        self._kept: set[str] = set()

    def update(
        self, wanted: Collection[str] = (), needed: Collection[str] = (), *, written: str = ""
    ) -> None:
        """Bring the mirror up to date, and give what has changed to every call that is running.

        `written` is a path that a file tool has just written.
        """
        changes, versions = self._known_files.look({*wanted, *self._kept}, needed)
        changes = [
            replace(change, evidence=Evidence.FILE_TOOL) if change.path == written else change
            for change in changes
        ]
        calls = self._database.rows("SELECT started, session, record FROM running_calls")
        for started, session, record in calls:
            doubt = _OTHER_SESSION if len(calls) > 1 else ""
            if not self._is_running(started, session):
                doubt = _CRASH
                self._forget_call(started, session)
            if record and changes:
                self._records.add_changes(record, self._judged(changes, started, doubt), started)
        self._known_files.save(versions)
        self._known_files.skip_to_end()

    def begin(self, record: str) -> None:
        """With no `record`, this only tells other sessions that this one is at work."""
        self.abandon()
        self.update()
        self._show_life()
        if record:
            self._records.add(record, TURN, self._watcher.branch())
        self._started = time.time_ns()
        self._record = record
        query = "INSERT INTO running_calls VALUES (?, ?, ?)"
        self._database.rows(query, self._started, self._session, record)

    def keep(self, path: str) -> bool:
        """Cover a file until the call ends. Returns false if it is there and has no copy."""
        if path not in self._kept:
            self.refresh_unwatched([path])
            self._kept.add(path)
        self.update()
        version = self._known_files.version(path)
        return version is None or version.copy is not None

    def refresh_unwatched(self, paths: Collection[str], needed: Collection[str] = ()) -> None:
        """What is known of these may be out of date, so a difference is no call's doing."""
        self.update(needed=needed)
        unwatched = {path for path in paths if not self._watcher.watches(path)}
        self._known_files.save(self._known_files.look_at(unwatched, unwatched, needed)[1])

    def forget_unwatched(self, paths: Collection[str]) -> None:
        """Nothing would keep these up to date, or ever drop their copies."""
        self._known_files.save({path: None for path in paths if not self._watcher.watches(path)})

    def end(self, calls: Sequence[ToolCall] = (), *, user_was_asked: bool = False) -> None:
        self.update()
        was_long = time.time_ns() - self._started > _LONG_CALL_NANOSECONDS
        doubt = _LONG_CALL if was_long else ""
        self._weigh_evidence(calls, _QUESTION if user_was_asked else doubt)
        self._records.note_branch(self._record, self._watcher.branch())
        self._forget_call(self._started, self._session)
        self.forget_unwatched(self._kept)
        self.abandon()

    def abandon(self) -> None:
        """If a call's end has not been stored, the next update takes it for a crash."""
        self._started = 0
        self._kept = set()

    def close(self) -> None:
        if self._sign_of_life:
            (self._database.folder / f"{self._session}.session").unlink(missing_ok=True)
            self._sign_of_life.close()
        self._sign_of_life = None

    def _judged(self, changes: list[FileChange], started: int, doubt: str) -> list[FileChange]:
        were_here = {change.before.identity for change in changes if change.before}
        inodes = {change.before.inode for change in changes if change.before}

        def is_from_elsewhere(change: FileChange) -> bool:
            after = change.after
            if after is None or change.is_folder or after.identity in were_here:
                return False
            if change.before is None and self._known_files.holds(after.copy):
                return False
            place = self._watcher.place_of(change.path)
            born = None if after.inode in inodes else _birth_time(place)
            oldest = min(after.modified, born or after.modified)
            return oldest < started - clock_step(oldest)

        return [
            replace(change, doubt=doubt or (_FROM_ELSEWHERE if is_from_elsewhere(change) else ""))
            for change in changes
        ]

    def _weigh_evidence(self, calls: Sequence[ToolCall], doubt_if_not_meant: str) -> None:
        changes = self._records.take_changes_of_call(self._record, self._started)
        if not changes:
            return
        wording = _CallEvidence(calls, self._project)
        weighed = []
        for change in changes:
            evidence = change.evidence or wording.evidence_for(change)
            doubt = "" if evidence >= Evidence.MEANT else doubt_if_not_meant
            weighed.append(replace(change, doubt=change.doubt or doubt, evidence=evidence))
        # What the call made may be a copy of one of these, which the user may delete later.
        for word in wording.paths:
            name = self._watcher.name_of(word).removeprefix("./").rstrip("/")
            for path in (name, f"{name}/"):
                if version := self._known_files.version(path):
                    weighed.append(FileChange(path, version, version, evidence=Evidence.MENTIONED))
        self._records.add_changes(self._record, weighed, self._started)

    def _forget_call(self, started: int, session: str) -> None:
        query = "DELETE FROM running_calls WHERE started = ? AND session = ?"
        self._database.rows(query, started, session)

    def _show_life(self) -> None:
        """Hold a lock, which the system lets go of however this process ends."""
        path = self._database.folder / f"{self._session}.session"
        if self._sign_of_life and path.exists():
            return
        self.close()
        for other in self._database.folder.glob("*.session"):
            if not self._is_alive(other.stem):
                other.unlink(missing_ok=True)
        self._sign_of_life = path.open("wb")
        fcntl.flock(self._sign_of_life, fcntl.LOCK_EX)

    def _is_running(self, started: int, session: str) -> bool:
        return started == self._started if session == self._session else self._is_alive(session)

    def _is_alive(self, session: str) -> bool:
        try:
            with (self._database.folder / f"{session}.session").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False


class _CallEvidence:
    def __init__(self, calls: Sequence[ToolCall], project: Path) -> None:
        self._intents = []
        self.paths: set[str] = set()
        """Every word that could be a path."""
        for call in calls:
            for name, read in (("command", files_used_by_command), ("code", files_used_by_script)):
                if isinstance(program := call.arguments.get(name), str):
                    self._intents.append(read(program[:_LONGEST_PROGRAM], project))
                    self.paths.update(possible_paths(program[:_LONGEST_PROGRAM]))
        self._names = {name for path in self.paths for name in path.split("/")}

    def evidence_for(self, change: FileChange) -> Evidence:
        is_mentioned = not self._names.isdisjoint(change.path.strip("/").split("/"))
        is_written = any(intent.changes(change.path) for intent in self._intents)
        if is_written or (is_mentioned and (change.after is None or change.is_folder)):
            return Evidence.MEANT
        return Evidence.MENTIONED if is_mentioned else Evidence.NONE


def _birth_time(path: str) -> int | None:
    """In nanoseconds, or `None` if the file system does not say."""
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
    return seconds * 1_000_000_000 + nanoseconds if known_fields & _BIRTH_TIME and seconds else None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
