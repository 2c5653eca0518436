"""The work of `list_directory` and `glob`, and the walk that `grep` shares."""

import math
import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from generalist.core import ToolError
from generalist.core._internal import fold_look_alikes, record
from generalist.tools._builtin.files.ignoring import (
    IgnoreRules,
    TrackedPaths,
    is_ignored,
    rules_above,
    rules_in,
)
from generalist.tools._builtin.files.paths import (
    PathFilter,
    exists,
    locate,
    look_alike_hint,
    shown,
    spelled_out,
)
from generalist.tools._builtin.files.wildcards import compile_choices, expand_braces, subject

DirEntry: TypeAlias = os.DirEntry[str]
_MOST_SECONDS = 60
_MOST_PATHS = 50_000
_MOST_LOOK_ALIKES = 3
_LONGEST_PATTERN = 4_096
_WILDCARD = re.compile(r"[*?\[{\\]")


@record
class _FolderFilter:
    """What decides which entries of one folder are kept."""

    rules: IgnoreRules
    tracked: TrackedPaths
    only_tracked: bool = False
    """The folder is ignored, and was entered only for what Git tracks in it."""

    def ignores(self, entry: DirEntry) -> bool:
        if not self.rules:
            return self.only_tracked
        is_folder = entry.is_dir(follow_symlinks=False)
        return self.only_tracked or is_ignored(self.rules, entry.path, is_folder)

    def kept(self, entries: list[DirEntry]) -> Iterator[DirEntry]:
        if not (self.rules or self.only_tracked):
            return iter(entries)
        return (entry for entry in entries if not self.ignores(entry) or entry.path in self.tracked)


class FolderWalk:
    """Everything under `root` in order of path, but for `.git` and what Git ignores.

    No link is followed, and nothing that `path_filter` refuses is entered or given. A walk ends by
    itself after a minute, so ask for its `warnings` when it is over.
    """

    def __init__(
        self, cwd: Path, root: Path, path_filter: PathFilter, depth: float = math.inf
    ) -> None:
        self._screen = path_filter
        self._cwd = cwd
        self._root = root
        self._depth = depth
        self._repositories: list[TrackedPaths] = []
        self._root_length = len(str(root).rstrip("/")) + 1
        name = shown(cwd, root)
        self._prefix = "" if name == "." else name.rstrip("/") + "/"
        self._deadline = time.monotonic() + _MOST_SECONDS

    @property
    def out_of_time(self) -> bool:
        """A thread cannot be cancelled, so a walk ends by itself."""
        return time.monotonic() > self._deadline

    def warnings(self) -> list[str]:
        """What to tell a model, once the walk is over, about what it may have missed."""
        warnings = []
        if self.out_of_time:
            warnings.append(
                f"The search was cut after {_MOST_SECONDS} seconds, so its result is incomplete. "
                "Search a smaller folder."
            )
        failures = [each.failure for each in self._repositories if each.failure]
        if failures:
            warnings.append(
                f"Files that an ignore rule matches were skipped even if tracked ({failures[0]}). "
                "Name their folder to search them."
            )
        return warnings

    def relative(self, entry: DirEntry) -> str:
        return entry.path[self._root_length :]

    def shown(self, entry: DirEntry) -> str:
        name = self._prefix + self.relative(entry)
        return f"./{name}" if name.startswith("~") else name

    def __iter__(self) -> Iterator[DirEntry]:
        allows_all = self._screen.allows_all
        stack = [self._start()]
        while stack:
            entries, outer = stack[-1]
            for entry in entries:
                if self.out_of_time:
                    return
                if not (allows_all or self._screen.allows(entry.path)):
                    continue
                yield entry
                if entry.is_dir(follow_symlinks=False) and len(stack) < self._depth:
                    stack.append(self._enter(entry, outer))
                    break
            else:
                stack.pop()

    def _start(self) -> tuple[Iterator[DirEntry], _FolderFilter]:
        rules = rules_in(self._root, rules_above(self._root, self._cwd))
        inner = _FolderFilter(rules, self._tracked_under(self._root))
        entries = _without_git(_entries(self._root)[0])
        # `build/*`, or `*` in a virtualenv's own file, hides a folder that was asked for by name.
        if all(map(inner.ignores, entries)):
            inner = replace(inner, rules=())
        return inner.kept(entries), inner

    def _enter(
        self, entry: DirEntry, outer: _FolderFilter
    ) -> tuple[Iterator[DirEntry], _FolderFilter]:
        try:
            entries, may_have_rules = _entries(entry.path)
        except OSError:
            return iter(()), outer
        if not (may_have_rules or outer.ignores(entry)):
            return outer.kept(entries), outer
        inner = self._filter_in(entry, outer)
        return inner.kept(_without_git(entries)), inner

    def _filter_in(self, entry: DirEntry, outer: _FolderFilter) -> _FolderFilter:
        folder = Path(entry.path)
        rules = rules_in(folder, outer.rules)
        if os.path.lexists(folder / ".git"):
            return _FolderFilter(rules, self._tracked_under(folder))
        return _FolderFilter(rules, outer.tracked, only_tracked=outer.ignores(entry))

    def _tracked_under(self, folder: Path) -> TrackedPaths:
        self._repositories.append(TrackedPaths(self._cwd, folder))
        return self._repositories[-1]


def _entries(folder: str | Path) -> tuple[list[DirEntry], bool]:
    """What is in a folder, in order, and whether that may include `.git` or `.gitignore`."""
    by_name = {}
    with os.scandir(folder) as listing:
        for entry in listing:
            # With the slash, the walk's order is that of the sorted paths.
            by_name[entry.name + "/" if entry.is_dir(follow_symlinks=False) else entry.name] = entry
    names = sorted(by_name)
    # A disk that ignores case may spell these otherwise.
    return list(map(by_name.__getitem__, names)), ".git" in "".join(names).lower()


def _without_git(entries: list[DirEntry]) -> list[DirEntry]:
    return [entry for entry in entries if entry.name != ".git"]


def _slash(entry: DirEntry) -> str:
    """The mark of a folder. A link gets none, wherever it leads."""
    return "/" if entry.is_dir(follow_symlinks=False) else ""


def list_names(folder: Path, path_filter: PathFilter, remarks: list[str]) -> list[str]:
    """The names in a folder. If some are left out, that is added to `remarks`."""
    with os.scandir(folder) as entries:
        names = sorted(e.name + _slash(e) for e in entries if path_filter.allows(e.path))
    if len(names) > _MOST_PATHS:
        remarks.append(
            f"list_directory was cut at {_MOST_PATHS:,} of {len(names):,} names. "
            "Use glob with a pattern, or os.scandir."
        )
    return names[:_MOST_PATHS]


def split_pattern(folder: Path, pattern: str) -> tuple[Path, str]:
    """The real path that a pattern's plain beginning leads to, and the rest of the pattern."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    return locate(folder, pattern[:cut]), pattern[cut:]


def find_paths(
    cwd: Path, folder: Path, pattern: str, path_filter: PathFilter, remarks: list[str]
) -> list[str]:
    """The paths that match. Whatever may be missing from them is added to `remarks`."""
    if not 0 < len(pattern) <= _LONGEST_PATTERN:
        raise ToolError(f"Give a pattern of 1 to {_LONGEST_PATTERN:,} characters, such as **/*.py.")
    base, rest = split_pattern(folder, pattern)
    if not path_filter.allows(base):
        return []
    if not exists(base) or (rest and not base.is_dir()):
        if base.is_relative_to(folder):
            # A pattern may match nothing, but a wrong `path` is an error.
            os.scandir(folder).close()
        hint = "" if base.exists() else look_alike_hint(cwd, base)
        if hint:
            remarks.append(f"glob found no {shown(cwd, base)}. {hint}")
        return []
    if not rest:
        name = shown(cwd, base).rstrip("/")
        return [f"{name}/" if base.is_dir() else name]
    choices = [_checked(choice) for choice in expand_braces(rest)]
    walk = FolderWalk(cwd, base, path_filter, depth=max(map(_depth, choices)))
    paths, look_alikes = _matches_and_look_alikes(walk, choices)
    remarks += walk.warnings()
    if len(paths) > _MOST_PATHS:
        remarks.append(
            f"glob was cut at {_MOST_PATHS:,} paths, and more match. Use a narrower pattern."
        )
    # Beside true matches, a name in another case was probably left out on purpose.
    if paths and pattern.isascii():
        look_alikes = [path for path in look_alikes if not path.isascii()]
    if look_alikes:
        names = ", ".join(spelled_out(path, pattern) for path in look_alikes[:_MOST_LOOK_ALIKES])
        remarks.append(
            f"glob left out names that differ from the pattern only in case or in characters "
            f"that look alike, such as {names}."
        )
    return paths[:_MOST_PATHS]


def _matches_and_look_alikes(walk: FolderWalk, patterns: list[str]) -> tuple[list[str], list[str]]:
    """The paths that match, up to one too many, and those that only look as if they did."""
    exact = compile_choices(patterns)
    loose = compile_choices(map(fold_look_alikes, patterns))
    paths: list[str] = []
    look_alikes: list[str] = []
    for entry in walk:
        name = subject(walk.relative(entry), bool(_slash(entry)))
        if exact.fullmatch(name):
            paths.append(walk.shown(entry) + _slash(entry))
            if len(paths) > _MOST_PATHS:
                break
        elif len(look_alikes) < _MOST_PATHS and loose.fullmatch(fold_look_alikes(name)):
            look_alikes.append(walk.shown(entry) + _slash(entry))
    return paths, look_alikes


def _depth(pattern: str) -> float:
    """How many folders deep a pattern can match."""
    return math.inf if "**" in pattern else pattern.count("/") + 1


def _checked(pattern: str) -> str:
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ToolError(
            "A pattern can leave its folder only before the first wildcard or brace, "
            "as in ../src/*.py. Call glob once for each folder."
        )
    return "/".join(name for name in re.split("/+", pattern) if name != ".")
