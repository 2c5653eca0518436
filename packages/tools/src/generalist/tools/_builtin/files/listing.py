"""Listing a folder, and finding paths by pattern."""

import math
import os
import re
from pathlib import Path

from generalist.core import ToolError
from generalist.core._internal import fold_look_alikes
from generalist.tools._builtin.files.paths import locate, look_alike_hint, shown
from generalist.tools._builtin.files.screen import Screen
from generalist.tools._builtin.files.spelling import spelled_out
from generalist.tools._builtin.files.walking import Walk, slash
from generalist.tools._builtin.files.wildcards import compile_choices, expand_braces, subject

_MOST_PATHS = 50_000
_MOST_LOOK_ALIKES = 3
_LONGEST_PATTERN = 4_096
_WILDCARD = re.compile(r"[*?\[{\\]")


def list_names(folder: Path, screen: Screen, remarks: list[str]) -> list[str]:
    """The names in a folder. If some are left out, that is added to `remarks`."""
    with os.scandir(folder) as entries:
        names = sorted(e.name + slash(e) for e in entries if screen.lets_through(e.path))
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
    cwd: Path, folder: Path, pattern: str, screen: Screen, remarks: list[str]
) -> list[str]:
    """The paths that match. Whatever may be missing from them is added to `remarks`."""
    if not 0 < len(pattern) <= _LONGEST_PATTERN:
        raise ToolError(f"Give a pattern of 1 to {_LONGEST_PATTERN:,} characters, such as **/*.py.")
    base, rest = split_pattern(folder, pattern)
    if not screen.lets_through(base):
        return []
    if not base.exists() or (rest and not base.is_dir()):
        if base.is_relative_to(folder):
            # A pattern may match nothing, but a wrong `path` is an error.
            os.scandir(folder).close()
        if not base.exists() and (hint := look_alike_hint(cwd, base)):
            remarks.append(f"glob found no {shown(cwd, base)}. {hint}")
        return []
    if not rest:
        return [shown(cwd, base).rstrip("/") + "/" * base.is_dir()]
    choices = [_checked(choice) for choice in expand_braces(rest)]
    walk = Walk(
        cwd, base, screen, max(math.inf if "**" in c else c.count("/") + 1 for c in choices)
    )
    paths, look_alikes = _sort_out(walk, choices)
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


def _sort_out(walk: Walk, patterns: list[str]) -> tuple[list[str], list[str]]:
    """The paths that match, up to one too many, and those that only look as if they did."""
    exact = compile_choices(patterns)
    loose = compile_choices(map(fold_look_alikes, patterns))
    paths: list[str] = []
    look_alikes: list[str] = []
    for entry in walk:
        name = subject(walk.relative(entry), bool(slash(entry)))
        if exact.fullmatch(name):
            paths.append(walk.shown(entry) + slash(entry))
            if len(paths) > _MOST_PATHS:
                break
        elif len(look_alikes) < _MOST_PATHS and loose.fullmatch(fold_look_alikes(name)):
            look_alikes.append(walk.shown(entry) + slash(entry))
    return paths, look_alikes


def _checked(pattern: str) -> str:
    if pattern.startswith(("/", "~/")) or ".." in pattern.split("/"):
        raise ToolError(
            "A pattern can leave its folder only before the first wildcard or brace, "
            "as in ../src/*.py. Call glob once for each folder."
        )
    return "/".join(name for name in re.split("/+", pattern) if name != ".")
