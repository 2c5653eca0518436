"""Which of the project's paths may have changed, and which of them Git would keep."""

import os
from itertools import islice
from pathlib import Path

from generalist.tools._builtin.checkpoints.restoring import DRAFT_NAME
from generalist.tools._builtin.files.ignoring import Rules, is_ignored, rules_in
from generalist.tools._builtin.files.tracking import TrackedPaths
from generalist.tools._builtin.workspace.index import FileIndex, Recording, read_start

# These are looked at one by one, before and after each call.
_MOST_TRACKED_BUT_UNWATCHED = 20_000


class Watcher:
    """A project that `is_too_wide`, such as a home directory, is not watched at all."""

    def __init__(self, project: Path, *, is_too_wide: bool) -> None:
        self._project = project
        self._prefix = str(project).rstrip("/") + "/"
        self._is_too_wide = is_too_wide
        self._index: FileIndex | None = None
        self._recording: Recording | None = None
        self._unwatched: list[str] = []
        self._rules: dict[str, Rules | None] = {}
        self._tracked = TrackedPaths(project, project)
        self._tracked_but_unwatched: set[str] = set()
        self._git_index: tuple[int, int] | None = None

    @property
    def unwatched(self) -> list[str]:
        """The folders in which a change would not be seen."""
        return [self._prefix] if self._is_too_wide else self._unwatched

    def start_over(self) -> None:
        """Make every path news again."""
        self.close()
        if not self._is_too_wide:
            self._index = FileIndex(self._project, keeps_content=False)
            self._recording = self._index.record()
            self._git_index = None

    def take_news(self) -> tuple[set[str], bool]:
        """The paths to look at again, and whether what Git keeps may have changed."""
        if not (self._index and self._recording):
            return set(), False
        self._index.refresh()
        recording = self._recording
        self._recording = self._index.record()
        paths = {self.name_of(change.path) for change in recording.changes()}
        unwatched = [self.name_of(f"{folder}/") or "./" for folder in self._index.unwatched]
        paths.update(set(unwatched) ^ set(self._unwatched))
        git_index = _stamp(f"{self._git_folder()}/index")
        has_new_rules = (
            git_index != self._git_index
            or unwatched != self._unwatched
            or any(path.endswith(".gitignore") for path in paths)
        )
        self._unwatched = unwatched
        self._git_index = git_index
        if has_new_rules:
            self._rules.clear()
            self._tracked = TrackedPaths(self._project, self._project)
            missed = (path for path in self._tracked if not self._is_indexed(path))
            self._tracked_but_unwatched = set(islice(missed, _MOST_TRACKED_BUT_UNWATCHED))
        paths = {path for path in paths if not path.endswith(DRAFT_NAME)} - {"./"}
        return paths | self._tracked_but_unwatched, has_new_rules

    def watches(self, path: str) -> bool:
        return path in self._tracked_but_unwatched or self._is_indexed(path)

    def is_tracked(self, path: str) -> bool:
        return not path.startswith("/") and self._prefix + path in self._tracked

    def is_ignored(self, path: str) -> bool:
        """Whether Git would leave this file out. One that is not watched counts as ignored."""
        if not self.watches(path):
            return True
        rules = self._rules_for(path.rpartition("/")[0])
        is_matched = rules is None or is_ignored(rules, self._prefix + path, is_folder=False)
        return is_matched and not self.is_tracked(path)

    def is_in_plain_folder(self, path: str) -> bool:
        """Whether the folder that holds a file is watched, and not ignored."""
        return self.watches(path) and self._rules_for(path.rpartition("/")[0]) is not None

    def branch(self) -> str:
        head = read_start(f"{self._git_folder()}/HEAD", 1_000) or b""
        return head.decode(errors="replace").strip()

    def name_of(self, absolute: str) -> str:
        return absolute.removeprefix(self._prefix)

    def place_of(self, path: str) -> str:
        return path if path.startswith("/") else self._prefix + path

    def close(self) -> None:
        if self._index:
            self._index.close()

    def _is_indexed(self, path: str) -> bool:
        return self._index is not None and self._index.watches(self.place_of(path))

    def _rules_for(self, folder: str) -> Rules | None:
        """The rules for what is in a folder, or `None` if the folder is ignored whole."""
        if folder not in self._rules:
            outer = self._rules_for(folder.rpartition("/")[0]) if folder else ()
            place = self._project / folder
            if outer is None or is_ignored(outer, str(place), is_folder=True):
                self._rules[folder] = None
            else:
                self._rules[folder] = rules_in(place, outer)
        return self._rules[folder]

    def _git_folder(self) -> str:
        """In a linked worktree, `.git` is a file that says where the folder is."""
        link = read_start(f"{self._prefix}.git", 5_000) or b".git"
        return os.path.join(self._prefix, os.fsdecode(link.removeprefix(b"gitdir:").strip()))  # noqa: PTH118


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return 0, 0
    return status.st_ino, status.st_mtime_ns
