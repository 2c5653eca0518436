"""Going through a tree in order, without leaving it."""

import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from generalist.tools._files.ignoring import Rules, is_ignored, rules_above, rules_in
from generalist.tools._files.paths import shown

Entry: TypeAlias = os.DirEntry[str]
MOST_SECONDS = 60


class Walk:
    """What is under `root`, by name, less `.git` and what is ignored. No link is followed."""

    def __init__(self, cwd: Path, root: Path, depth: float = math.inf) -> None:
        self._cwd, self._root, self._depth = cwd, root, depth
        self._root_length = len(str(root).rstrip("/")) + 1
        name = shown(cwd, root)
        self._prefix = "" if name == "." else name.rstrip("/") + "/"
        self._deadline = time.monotonic() + MOST_SECONDS

    @property
    def out_of_time(self) -> bool:
        """A thread cannot be cancelled, so a walk ends by itself."""
        return time.monotonic() > self._deadline

    def relative(self, entry: Entry) -> str:
        return entry.path[self._root_length :]

    def shown(self, entry: Entry) -> str:
        name = self._prefix + self.relative(entry)
        return f"./{name}" if name.startswith("~") else name

    def __iter__(self) -> Iterator[Entry]:
        stack = [self._start()]
        while stack and not self.out_of_time:
            entries, rules = stack[-1]
            if (entry := next(entries, None)) is None:
                stack.pop()
                continue
            yield entry
            if entry.is_dir(follow_symlinks=False) and len(stack) < self._depth:
                stack.append(_enter(Path(entry.path), rules))

    def _start(self) -> tuple[Iterator[Entry], Rules]:
        rules = rules_in(self._root, rules_above(self._root, self._cwd))
        if kept := _kept(self._root, rules):
            return iter(kept), rules
        # `build/*`, or `*` in a virtualenv's own file, hides a folder that was asked for by name.
        return iter(_kept(self._root, ())), ()


def _enter(folder: Path, outer: Rules) -> tuple[Iterator[Entry], Rules]:
    rules = rules_in(folder, outer)
    try:
        return iter(_kept(folder, rules)), rules
    except OSError:
        return iter(()), rules


def _kept(folder: Path, rules: Rules) -> list[Entry]:
    with os.scandir(folder) as entries:
        kept = [
            entry
            for entry in entries
            if entry.name != ".git"
            and not is_ignored(rules, entry.path, entry.is_dir(follow_symlinks=False))
        ]
    # With the slash, the walk's order is that of the sorted paths.
    return sorted(kept, key=lambda entry: entry.name + slash(entry))


def slash(entry: Entry) -> str:
    """The mark of a folder. A link gets none, wherever it leads."""
    return "/" if entry.is_dir(follow_symlinks=False) else ""
