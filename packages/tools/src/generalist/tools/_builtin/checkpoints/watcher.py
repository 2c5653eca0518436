"""Watching the project and the granted folders for changes, and asking what Git keeps of them."""

import os
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import Path

from generalist.host.git_folders import find_worktree, git_folder
from generalist.host.writable import note_writable
from generalist.tools._builtin.checkpoints.restoring import TEMPORARY_NAME
from generalist.tools._builtin.checkpoints.versions import as_folder
from generalist.tools._builtin.files.ignoring import (
    IgnoreRules,
    TrackedPaths,
    holds_home,
    is_ignored,
    rules_above,
    rules_in,
)
from generalist.tools._builtin.watching.index import ChangeRecording, FileIndex

# These are looked at one by one, before and after each call.
_MOST_TRACKED_BUT_UNWATCHED = 20_000


class ProjectWatcher:
    """Says which paths may have changed, in the project and in each folder that it `follow`s.

    It takes and gives the names under which paths are stored. A folder is named by its absolute
    path with a slash at the end. Folders may overlap each other and the project.
    """

    def __init__(self, project: Path, store: Path, is_unwanted: Callable[[], bool]) -> None:
        """Once `is_unwanted`, `take_changed` is incomplete, and `start_over` must follow."""
        self._is_unwanted = is_unwanted
        self._store = store
        self._project = _FolderWatcher(project, store, is_unwanted)
        self._prefix = self._project.prefix
        self._watchers = {self._prefix: self._project}
        self.unwatched: dict[str, None] = {}
        """The folders in which a change would not be seen, in order. There can be thousands."""

    @property
    def folders(self) -> list[str]:
        """Those that are followed, besides the project."""
        return [prefix for prefix in self._watchers if prefix != self._prefix]

    def follow(self, folders: Iterable[str]) -> None:
        """Watch these too. The next `take_changed` gives every path of one that is new."""
        for folder in folders:
            if folder not in self._watchers:
                note_writable([Path(folder)])
                self._watchers[folder] = _FolderWatcher(
                    Path(folder), self._store, self._is_unwanted
                )

    def start_over(self) -> None:
        """Forget all that was seen, so that the next `take_changed` gives every path."""
        for watcher in self._watchers.values():
            watcher.close()

    def take_changed(self) -> tuple[set[str], bool]:
        """The paths to look at again, and whether what Git keeps may have changed."""
        changed: set[str] = set()
        unwatched: list[str] = []
        has_new_rules = False
        for watcher in list(self._watchers.values()):
            paths, are_rules_new = watcher.take_changed()
            changed |= paths
            has_new_rules |= are_rules_new
            others = self._watchers.keys() - {watcher.prefix}
            unwatched += (folder for folder in watcher.unwatched if folder not in others)
        self.unwatched = dict.fromkeys(self.relative(folder) or folder for folder in unwatched)
        return {self.relative(path) for path in changed} - {""}, has_new_rules

    def watches(self, path: str) -> bool:
        return self._watcher_of(path) is not None

    def is_only_in_other_folders(self, path: str, folders: Collection[str]) -> bool:
        """Whether a path is watched, but neither as part of the project nor of these folders."""
        absolute = self.absolute(path)
        watching = [prefix for prefix, each in self._watchers.items() if each.watches(absolute)]
        return bool(watching) and not any(p == self._prefix or p in folders for p in watching)

    def granted_folder_of(self, path: str) -> str:
        """The followed folder that a path belongs to, or an empty string if there is none."""
        watcher = self._watcher_of(path)
        return watcher.prefix if watcher and watcher is not self._project else ""

    def is_tracked(self, path: str) -> bool:
        return (self._watcher_of(path) or self._project).is_tracked(self.absolute(path))

    def is_ignored(self, path: str) -> bool:
        """Whether Git would leave this file out. One that is not watched counts as ignored."""
        watcher = self._watcher_of(path)
        return watcher is None or watcher.is_ignored(self.absolute(path))

    def is_in_plain_folder(self, path: str) -> bool:
        """Whether the folder that holds a file is watched, and not ignored."""
        watcher = self._watcher_of(path)
        return watcher is not None and watcher.is_in_plain_folder(self.absolute(path))

    def relative(self, path: str) -> str:
        """The name under which a path is stored. One outside the project stays absolute."""
        return path.removeprefix(self._prefix)

    def name_of(self, typed: str) -> str:
        """The same for a path as it is typed in the project's root, such as `../lib/a` or `~/b`."""
        # `Path.expanduser` raises for a word such as "~x".
        return self.relative(os.path.normpath(self.absolute(os.path.expanduser(typed))))  # noqa: PTH111

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._prefix + path

    def close(self) -> None:
        self.start_over()

    def _watcher_of(self, path: str) -> "_FolderWatcher | None":
        """The innermost one that watches a path."""
        absolute = self.absolute(path)
        if len(self._watchers) == 1:
            return self._project if self._project.watches(absolute) else None
        watching = (each for each in self._watchers.values() if each.watches(absolute))
        return max(watching, key=lambda each: len(each.prefix), default=None)


class _FolderWatcher:
    """Watches the project or one granted folder. Its paths are absolute.

    It answers from a `FileIndex`, from the ignore files and from Git's list of tracked files. A
    folder that holds a home directory, or the `store` itself, is not watched at all.
    """

    def __init__(self, root: Path, store: Path, is_unwanted: Callable[[], bool]) -> None:
        self._is_unwanted = is_unwanted
        self.root = root
        self.prefix = as_folder(root)
        self._is_too_wide = holds_home(root) or store.is_relative_to(root)
        self.unwatched: list[str] = [self.prefix] if self._is_too_wide else []
        self._index: FileIndex | None = None
        self._recording: ChangeRecording | None = None
        self._rules: dict[str, IgnoreRules | None] = {}
        self._tracked = TrackedPaths(root, root)
        self._tracked_but_unwatched: set[str] = set()
        self._git_index: tuple[int, int] | None = None

    def take_changed(self) -> tuple[set[str], bool]:
        """As `ProjectWatcher.take_changed`."""
        if self._is_too_wide:
            return set(), False
        if not (self._index and self._recording):
            self._index = FileIndex(self.root, keeps_content=False, is_unwanted=self._is_unwanted)
            self._recording = self._index.record()
            self._git_index = None
        self._index.refresh()
        recording = self._recording
        self._recording = self._index.record()
        paths = {change.path for change in recording.changes()}
        unwatched = [f"{folder}/" for folder in self._index.unwatched]
        paths.update(set(unwatched) ^ set(self.unwatched))
        git_index = _stamp(git_folder(find_worktree(self.root) or self.root) / "index")
        has_new_rules = (
            git_index != self._git_index
            or unwatched != self.unwatched
            or any(path.endswith(".gitignore") for path in paths)
        )
        self.unwatched = unwatched
        self._git_index = git_index
        if has_new_rules:
            self._rules.clear()
            self._tracked = TrackedPaths(self.root, self.root)
            tracked = (self.prefix + name for name in self._tracked)
            missed = (path for path in tracked if not self._is_indexed(path))
            self._tracked_but_unwatched = set(islice(missed, _MOST_TRACKED_BUT_UNWATCHED))
        paths = {path for path in paths if not path.endswith(TEMPORARY_NAME)} - {self.prefix}
        return paths | self._tracked_but_unwatched, has_new_rules

    def watches(self, path: str) -> bool:
        return path in self._tracked_but_unwatched or self._is_indexed(path)

    def is_tracked(self, path: str) -> bool:
        return path.startswith(self.prefix) and path in self._tracked

    def is_ignored(self, path: str) -> bool:
        rules = self._rules_for(self._folder_holding(path))
        is_matched = rules is None or is_ignored(rules, path, is_folder=False)
        return is_matched and not self.is_tracked(path)

    def is_in_plain_folder(self, path: str) -> bool:
        return self._rules_for(self._folder_holding(path)) is not None

    def close(self) -> None:
        """Forget all that was seen. The next `take_changed` starts again."""
        if self._index:
            self._index.close()
        self._index = None

    def _is_indexed(self, path: str) -> bool:
        return self._index is not None and path != self.prefix and self._index.watches(path)

    def _folder_holding(self, path: str) -> str:
        return path.removeprefix(self.prefix).rpartition("/")[0]

    def _rules_for(self, folder: str) -> IgnoreRules | None:
        """The rules for what is in a folder under the root, or `None` if it is ignored whole."""
        if folder not in self._rules:
            absolute = (self.prefix + folder).removesuffix("/")
            if folder:
                outer = self._rules_for(folder.rpartition("/")[0])
            else:
                outer = rules_above(self.root, self.root)
            if outer is None or is_ignored(outer, absolute, is_folder=True):
                self._rules[folder] = None
            elif _may_have_rules(absolute):
                self._rules[folder] = rules_in(self.root / folder, outer)
            else:
                self._rules[folder] = outer
        return self._rules[folder]


def _may_have_rules(folder: str) -> bool:
    """Few folders have, and this is much quicker than trying to read them."""
    return os.access(f"{folder}/.gitignore", os.F_OK) or os.access(f"{folder}/.git", os.F_OK)


def _stamp(path: Path) -> tuple[int, int]:
    """What changes when Git replaces this file."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return 0, 0
    return status.st_ino, status.st_mtime_ns
