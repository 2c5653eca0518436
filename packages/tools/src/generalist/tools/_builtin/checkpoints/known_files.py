"""Keeping the store's knowledge of the project's files up to date, with a copy of each."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping

from generalist.tools._builtin.checkpoints.database import (
    ChangeRecords,
    CheckpointDatabase,
    FileCopies,
)
from generalist.tools._builtin.checkpoints.versions import (
    FileChange,
    FileVersion,
    from_text,
    is_same,
    to_text,
)
from generalist.tools._builtin.checkpoints.watcher import ProjectWatcher

_LARGEST_UNTRACKED = 10 * 1024 * 1024
_LARGEST_IGNORED = 256 * 1024
_MOST_FILES_NAMED = 10_000
_SECOND = 1_000_000_000
_DAYS_AN_UNUSED_FOLDER_IS_KEPT = 7


class KnownFiles:
    """The `files` table: the last known version of every path, with a copy of its content.

    A change is a difference between this table and the disk. All the sessions of a project share
    the table, so each change is found once, by whichever looks first. Call its methods inside a
    transaction.

    Sessions can have different granted folders. The `folders` table lists those whose files are
    known, and a session leaves the rows of one that it does not follow to the sessions that do.
    """

    def __init__(
        self,
        database: CheckpointDatabase,
        copies: FileCopies,
        records: ChangeRecords,
        watcher: ProjectWatcher,
        budget: int,
    ) -> None:
        """At most `budget` bytes are copied in one update. A granted folder may hold half that."""
        self._database = database
        self._copies = copies
        self._records = records
        self._watcher = watcher
        self._budget = budget
        self._generation = 0
        self._serial = 0
        """The last row that this session has seen. Later ones are other sessions' work."""
        self._followed: set[str] = set()
        """The granted folders that the last look covered."""
        self._unsettled: set[str] = set()
        """Files that were just written, so that another write might not show in their times."""
        self._unwatched_folders: dict[str, FileVersion] = {}
        """As they were last seen. No event tells of a change to one."""

    def start_over(self) -> None:
        """Forget what a rolled-back transaction found, so that it is found again."""
        self._generation = 0

    def look(
        self, wanted: Collection[str] = (), needed: Collection[str] = ()
    ) -> tuple[list[FileChange], dict[str, FileVersion | None]]:
        """What has changed since the last `save`, and the versions to save.

        `wanted` files are copied even if they are ignored or large. The records that are `needed`
        are not dropped to make room.
        """
        return self.look_at(self._paths_to_check() | set(wanted), wanted, needed)

    def look_at(
        self, paths: Iterable[str], wanted: Collection[str], needed: Collection[str] = ()
    ) -> tuple[list[FileChange], dict[str, FileVersion | None]]:
        """As `look`, for these paths only."""
        real_folders = {"": True}
        known: dict[str, FileVersion | None] = {}
        found: dict[str, FileVersion | None] = {}
        to_copy: dict[str, os.stat_result] = {}
        for path in paths:
            absolute = self._watcher.absolute(path).rstrip("/")
            # A path that now leads through a link is another file's.
            is_real = _is_real(absolute.rpartition("/")[0], real_folders)
            status = _status(absolute, path) if is_real else None
            known[path] = self.version(path)
            version = self._describe(path, status, known[path])
            found[path] = version
            if status and version and version.copy is None and not path.endswith("/"):
                if self._deserves_copy(path, status, is_wanted=path in wanted):
                    to_copy[path] = status
                else:
                    found[path] = version._replace(is_ignored=self._watcher.is_ignored(path))
        for path in self._past_folder_share(to_copy, known, wanted):
            found[path] = FileVersion.of(to_copy.pop(path))
        for path, copied in self._copy(to_copy, needed).items():
            is_ignored = path not in wanted and self._watcher.is_ignored(path)
            found[path] = copied._replace(is_ignored=True) if is_ignored else copied
        self._unsettled -= found.keys()
        for path, version in found.items():
            self._unwatched_folders.pop(path, None)
            if version and version.inode and path.endswith("/"):
                self._unwatched_folders[path] = version
            elif version and version.inode and not version.touched:
                self._unsettled.add(path)
        updates = {path: version for path, version in found.items() if version != known[path]}
        changed = (path for path in sorted(updates) if not is_same(known[path], updates[path]))
        return [FileChange(path, known[path], updates[path]) for path in changed], updates

    def save(self, versions: dict[str, FileVersion | None]) -> None:
        if not versions:
            return
        gone = ((os.fsencode(path),) for path, version in versions.items() if not version)
        self._database.run_many("DELETE FROM files WHERE path = ?", gone)
        # A row that is replaced gets a new serial number, which tells other sessions of it.
        query = "INSERT OR REPLACE INTO files (path, version, copy) VALUES (?, ?, ?)"
        rows = (
            (os.fsencode(path), to_text(version), version.copy)
            for path, version in sorted(versions.items())
            if version
        )
        self._database.run_many(query, rows)

    def skip_to_end(self) -> None:
        """Note that this session has seen every row that is saved so far."""
        self._serial = self._database.rows("SELECT max(serial) FROM files")[0][0] or 0

    def version(self, path: str) -> FileVersion | None:
        rows = self._database.rows("SELECT version FROM files WHERE path = ?", os.fsencode(path))
        return from_text(rows[0][0]) if rows else None

    def paths(self) -> list[str]:
        return self._paths_where("1")

    def without_copies(self, names: Iterable[str], most_bytes: int) -> list[str]:
        """The smallest files with no copy that these names may mean, or whose folder they may.

        A name can have wildcards. It may start in any folder, since a program can change its own.
        """
        query = "SELECT path, json_extract(version, '$[1]') FROM files WHERE copy IS NULL"
        query += " AND '/' || path || '/' GLOB CAST(? AS TEXT)"
        sizes: dict[bytes, int] = {}
        for name in names:
            plain = self._watcher.name_of(name.replace("../", "")).strip("/")
            is_whole_project = plain in ("", self._watcher.absolute("").strip("/"))
            pattern = "*" if is_whole_project else f"*/{plain}/*"
            sizes.update(self._database.rows(query, os.fsencode(pattern)))
        paths = []
        for path in sorted(sizes, key=sizes.__getitem__)[:_MOST_FILES_NAMED]:
            most_bytes -= sizes[path]
            if most_bytes >= 0 and not path.endswith(b"/"):
                paths.append(os.fsdecode(path))
        return paths

    def holds(self, copy: str | None) -> bool:
        """Whether some file has this content."""
        return bool(self._database.rows("SELECT 1 FROM files WHERE copy = ? LIMIT 1", copy))

    def not_in_other_folders(self, paths: Iterable[str]) -> list[str]:
        """These paths, less those in granted folders that only other sessions follow."""
        others = tuple(self._stored_folders() - set(self._watcher.folders))
        return [
            path
            for path in paths
            if not self._watcher.absolute(path).startswith(others) or self._watcher.watches(path)
        ]

    def drop_unused_folders(self) -> None:
        """Forget the files of granted folders that no session has had for a while."""
        if self._database.rows("SELECT 1 FROM running_calls"):
            return  # A call that crashed would seem to have made every file that is forgotten.
        oldest = time.time() - _DAYS_AN_UNUSED_FOLDER_IS_KEPT * 24 * 60 * 60
        unused = self._database.rows("SELECT path FROM folders WHERE used < ?", oldest)
        self._database.rows("DELETE FROM folders WHERE used < ?", oldest)
        in_use = tuple(self._stored_folders())
        for (folder,) in unused:
            paths = self._paths_where("path > ? AND path < ?", *_range_of(os.fsdecode(folder)))
            self.save({path: None for path in paths if not path.startswith(in_use)})

    def _paths_to_check(self) -> set[str]:
        were_dropped = not self._followed <= self._stored_folders()
        if were_dropped or self._generation != self._database.generation:
            self._generation = self._database.generation
            self._serial = 0
            self._watcher.start_over()
        if not self._followed.issuperset(self._watcher.folders):
            self._serial = 0  # The new folder may have rows for files that are gone by now.
        self._followed = set(self._watcher.folders)
        for folder in self._followed:
            query = "INSERT OR REPLACE INTO folders VALUES (?, ?)"
            self._database.rows(query, os.fsencode(folder), time.time())
        paths, has_new_rules = self._watcher.take_changed()
        # Another session may have seen a file that came and went between two looks by this one.
        stored = self._paths_where("serial > ?", self._serial)
        if has_new_rules:
            stored += self._paths_where("copy IS NULL")
        without_events = [*self._unsettled, *self._changed_unwatched_folders()]
        return paths | set(self.not_in_other_folders([*stored, *without_events]))

    def _changed_unwatched_folders(self) -> Iterator[str]:
        """A large project has thousands, so each costs only an `lstat` unless it has changed."""
        for path, seen in self._unwatched_folders.items():
            now = _status(self._watcher.absolute(path).rstrip("/"), path)
            if not now or (now.st_ino, now.st_mtime_ns) != (seen.inode, seen.modified):
                yield path

    def _stored_folders(self) -> set[str]:
        return {os.fsdecode(path) for (path,) in self._database.rows("SELECT path FROM folders")}

    def _paths_where(self, condition: str, *values: object) -> list[str]:
        rows = self._database.rows(f"SELECT path FROM files WHERE {condition}", *values)
        return [os.fsdecode(path) for (path,) in rows]

    def _describe(
        self, path: str, status: os.stat_result | None, known: FileVersion | None
    ) -> FileVersion | None:
        if status is None:
            return None
        version = FileVersion.of(status)
        if path.endswith("/"):
            if path in self._watcher.unwatched:
                return version._replace(inode=status.st_ino, modified=status.st_mtime_ns)
            return version._replace(copy="")
        return known if known and known.signature == version.signature else version

    def _deserves_copy(self, path: str, status: os.stat_result, *, is_wanted: bool) -> bool:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return False
        if is_wanted:
            return True
        if self._watcher.is_ignored(path):
            # Outside ignored folders, such a file is often written by hand, as `.env` is.
            return status.st_size <= _LARGEST_IGNORED and self._watcher.is_in_plain_folder(path)
        return status.st_size <= _LARGEST_UNTRACKED or self._watcher.is_tracked(path)

    def _past_folder_share(
        self,
        files: Mapping[str, os.stat_result],
        known: Mapping[str, FileVersion | None],
        wanted: Collection[str],
    ) -> list[str]:
        """Those of the files that are new to a granted folder which has no room left for them.

        Without a limit, one folder of data could take the whole store from the project.
        """
        if not self._watcher.folders:
            return []
        room: dict[str, int] = {}
        too_many = []
        for path in _smallest_first(files):
            old = known[path]
            folder = self._watcher.granted_folder_of(path)
            if not folder or path in wanted or (old and old.copy):
                continue
            if folder not in room:
                room[folder] = self._budget // 2 - self._bytes_copied_in(folder)
            room[folder] -= files[path].st_size
            if room[folder] < 0:
                too_many.append(path)
        return too_many

    def _bytes_copied_in(self, folder: str) -> int:
        # Element 1 of a stored `FileVersion` is its `size`.
        query = "SELECT total(json_extract(version, '$[1]')) FROM files"
        query += " WHERE path > ? AND path < ? AND copy IS NOT NULL"
        return int(self._database.rows(query, *_range_of(self._watcher.relative(folder)))[0][0])

    def _copy(
        self, files: Mapping[str, os.stat_result], needed: Collection[str]
    ) -> dict[str, FileVersion]:
        """Copy what fits, smallest first, so that large outputs do not crowd out edits."""
        if not files:
            return {}
        total = sum(each.st_size for each in files.values() if each.st_size <= self._budget)
        room = self._records.make_room(min(total, self._budget), needed)
        versions = {}
        for path in _smallest_first(files):
            status = files[path]
            size = status.st_size
            version = FileVersion.of(status)
            if size <= room:
                room -= size
                if _is_recent(status):
                    version = version._replace(touched=0)
                copy = self._copies.of_file(self._watcher.absolute(path), status)
                version = version._replace(copy=copy)
            versions[path] = version
        return versions


def _is_real(folder: str, answers: dict[str, bool]) -> bool:
    """Whether no link is on the way to a folder. Its parents' answers are kept for other calls."""
    unknown = []
    while folder not in answers:
        unknown.append(folder)
        folder = folder.rpartition("/")[0]
    is_real = answers[folder]
    for step in reversed(unknown):
        is_real = is_real and not os.path.islink(step)  # noqa: PTH114 (`Path` is much slower)
        answers[step] = is_real
    return is_real


def _smallest_first(files: Mapping[str, os.stat_result]) -> list[str]:
    return sorted(files, key=lambda path: (files[path].st_size, path))


def _range_of(folder: str) -> tuple[bytes, bytes]:
    """Every path in a folder sorts between these two, because `0` comes right after `/`."""
    return os.fsencode(folder), os.fsencode(folder.removesuffix("/") + "0")


def clock_step(nanoseconds: int) -> int:
    """How far a file's time may be behind the clock. Old file systems count whole seconds."""
    is_whole_second = nanoseconds % _SECOND == 0
    return 2 * _SECOND if is_whole_second else _SECOND // 50


def _is_recent(status: os.stat_result) -> bool:
    """Whether the file could be written again without its times showing that."""
    return abs(time.time_ns() - status.st_ctime_ns) < clock_step(status.st_ctime_ns)


def _status(absolute: str, path: str) -> os.stat_result | None:
    """`None` if nothing is there, or a file and a folder have changed places."""
    try:
        status = os.lstat(absolute)
    except OSError:
        return None
    return status if stat.S_ISDIR(status.st_mode) == path.endswith("/") else None
