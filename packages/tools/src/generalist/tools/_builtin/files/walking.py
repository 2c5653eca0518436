"""Going through a tree in order, without leaving it."""

import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from generalist.tools._builtin.files.ignoring import Rules, is_ignored, rules_above, rules_in
from generalist.tools._builtin.files.paths import shown
from generalist.tools._builtin.files.screen import Screen
from generalist.tools._builtin.files.tracking import TrackedPaths

Entry: TypeAlias = os.DirEntry[str]
MOST_SECONDS = 60


@dataclass(frozen=True, slots=True)
class _Filter:
    """What decides which entries of one folder are kept."""

    rules: Rules
    tracked: TrackedPaths
    only_tracked: bool = False
    """The folder is ignored, and was entered only for what Git tracks in it."""

    def ignores(self, entry: Entry) -> bool:
        is_folder = entry.is_dir(follow_symlinks=False)
        return self.only_tracked or is_ignored(self.rules, entry.path, is_folder)

    def kept(self, entries: list[Entry]) -> Iterator[Entry]:
        return (entry for entry in entries if not self.ignores(entry) or entry.path in self.tracked)


class Walk:
    """What is under `root`, by name, less `.git` and what is ignored but not tracked by Git.

    No link is followed, and nothing that `screen` holds back is entered or given.
    """

    def __init__(self, cwd: Path, root: Path, screen: Screen, depth: float = math.inf) -> None:
        self._screen = screen
        self._cwd = cwd
        self._root = root
        self._depth = depth
        self._repositories: list[TrackedPaths] = []
        self._root_length = len(str(root).rstrip("/")) + 1
        name = shown(cwd, root)
        self._prefix = "" if name == "." else name.rstrip("/") + "/"
        self._deadline = time.monotonic() + MOST_SECONDS

    @property
    def out_of_time(self) -> bool:
        """A thread cannot be cancelled, so a walk ends by itself."""
        return time.monotonic() > self._deadline

    def warnings(self) -> list[str]:
        """What to tell a model, once the walk is over, about what it may have missed."""
        warnings = []
        if self.out_of_time:
            warnings.append(
                f"The search was cut after {MOST_SECONDS} seconds, so its result is incomplete. "
                "Search a smaller folder."
            )
        if failure := next((each.failure for each in self._repositories if each.failure), ""):
            warnings.append(
                f"Files that an ignore rule matches were skipped even if tracked ({failure}). "
                "Name their folder to search them."
            )
        return warnings

    def relative(self, entry: Entry) -> str:
        return entry.path[self._root_length :]

    def shown(self, entry: Entry) -> str:
        name = self._prefix + self.relative(entry)
        return f"./{name}" if name.startswith("~") else name

    def __iter__(self) -> Iterator[Entry]:
        stack = [self._start()]
        while stack and not self.out_of_time:
            entries, outer = stack[-1]
            if (entry := next(entries, None)) is None:
                stack.pop()
                continue
            if not self._screen.lets_through(entry.path):
                continue
            yield entry
            if entry.is_dir(follow_symlinks=False) and len(stack) < self._depth:
                stack.append(self._enter(entry, outer))

    def _start(self) -> tuple[Iterator[Entry], _Filter]:
        rules = rules_in(self._root, rules_above(self._root, self._cwd))
        inner = _Filter(rules, self._tracked_under(self._root))
        entries = _entries(self._root)
        # `build/*`, or `*` in a virtualenv's own file, hides a folder that was asked for by name.
        if all(map(inner.ignores, entries)):
            inner = replace(inner, rules=())
        return inner.kept(entries), inner

    def _enter(self, entry: Entry, outer: _Filter) -> tuple[Iterator[Entry], _Filter]:
        folder = Path(entry.path)
        rules = rules_in(folder, outer.rules)
        if os.path.lexists(folder / ".git"):
            inner = _Filter(rules, self._tracked_under(folder))
        else:
            inner = _Filter(rules, outer.tracked, only_tracked=outer.ignores(entry))
        try:
            return inner.kept(_entries(folder)), inner
        except OSError:
            return iter(()), inner

    def _tracked_under(self, folder: Path) -> TrackedPaths:
        self._repositories.append(TrackedPaths(self._cwd, folder))
        return self._repositories[-1]


def _entries(folder: Path) -> list[Entry]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name != ".git"]
    # With the slash, the walk's order is that of the sorted paths.
    return sorted(entries, key=lambda entry: entry.name + slash(entry))


def slash(entry: Entry) -> str:
    """The mark of a folder. A link gets none, wherever it leads."""
    return "/" if entry.is_dir(follow_symlinks=False) else ""
