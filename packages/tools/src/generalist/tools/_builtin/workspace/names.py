"""File names in a note to the model."""

import os
import re
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w./@+=~()\[\] -]+")


def quoted(name: str) -> str:
    """A name that could pass for two names, or for part of the note, is written as in Python."""
    if _PLAIN.fullmatch(name) and name == name.strip():
        return name
    return repr(name).replace("<", r"\x3c")


def relative(path: str, cwd: str) -> str:
    """The path as a script in `cwd` would write it. A folder keeps its slash."""
    return os.path.relpath(path, cwd) + ("/" if path.endswith("/") else "")


def some_of(names: Sequence[str], most: int) -> str:
    listed = ", ".join(map(quoted, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
