"""Listing a folder, and finding paths by pattern."""

import math
import os
import re
from itertools import islice
from pathlib import Path

from generalist.core import ToolError
from generalist.tools._files.paths import locate, shown
from generalist.tools._files.walking import MOST_SECONDS, Walk, slash
from generalist.tools._files.wildcards import expand_braces, subject, translate

_MOST_PATHS = 50_000
_LONGEST_PATTERN = 4_096
_WILDCARD = re.compile(r"[*?\[{\\]")


def list_names(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return _bounded(sorted(entry.name + slash(entry) for entry in entries))


def split_pattern(folder: Path, pattern: str) -> tuple[Path, str]:
    """The real path that a pattern's plain beginning leads to, and the rest of the pattern."""
    wildcard = _WILDCARD.search(pattern)
    cut = pattern.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(pattern)
    return locate(folder, pattern[:cut]), pattern[cut:]


def find_paths(cwd: Path, folder: Path, pattern: str) -> list[str]:
    if not 0 < len(pattern) <= _LONGEST_PATTERN:
        raise ToolError(f"Give a pattern of 1 to {_LONGEST_PATTERN:,} characters, such as **/*.py.")
    base, rest = split_pattern(folder, pattern)
    if not base.exists() or (rest and not base.is_dir()):
        if base.is_relative_to(folder):
            # A pattern may match nothing, but a wrong `path` is an error.
            os.scandir(folder).close()
        return []
    if not rest:
        return [shown(cwd, base).rstrip("/") + "/" * base.is_dir()]
    choices = [_checked(choice) for choice in expand_braces(rest)]
    matches = re.compile("|".join(map(translate, choices))).fullmatch
    walk = Walk(cwd, base, max(math.inf if "**" in c else c.count("/") + 1 for c in choices))
    found = (
        walk.shown(entry) + slash(entry)
        for entry in walk
        if matches(subject(walk.relative(entry), bool(slash(entry))))
    )
    paths = _bounded(list(islice(found, _MOST_PATHS + 1)))
    if walk.out_of_time:
        paths.append(f"[Cut after {MOST_SECONDS} seconds. Look in a smaller folder.]")
    return paths


def _checked(pattern: str) -> str:
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ToolError(
            "A pattern can leave its folder only before the first wildcard or brace, "
            "as in ../src/*.py. Call glob once for each folder."
        )
    return "/".join(name for name in re.split("/+", pattern) if name != ".")


def _bounded(paths: list[str]) -> list[str]:
    if len(paths) <= _MOST_PATHS:
        return paths
    return [*paths[:_MOST_PATHS], f"[Cut at {_MOST_PATHS:,} paths. Use a narrower glob pattern.]"]
