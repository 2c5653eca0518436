"""Finding the file that a path names, and saying what is wrong with it."""

import difflib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from generalist.core import ToolError

_MOST_NAMES_TO_COMPARE = 5_000


def locate(cwd: Path, path: str) -> Path:
    """The real path, links followed. The gate judges this same path, so use no other."""
    try:
        # Path.expanduser raises on a name such as `~$draft.docx`.
        return Path(os.path.realpath(cwd / os.path.expanduser(path)))  # noqa: PTH111
    except ValueError as error:
        raise ToolError(f"{path!r} is not a valid path: {error}.") from None


def shown(cwd: Path, path: Path) -> str:
    """A name that leads back to `path` when it is given to a tool."""
    if not path.is_relative_to(cwd):
        return str(path)
    name = str(path.relative_to(cwd))
    return f"./{name}" if name.startswith("~") else name


@contextmanager
def explained(cwd: Path, path: str) -> Iterator[Path]:
    """Locate a path, and turn the system's errors about it into `ToolError`."""
    target = locate(cwd, path)
    try:
        yield target
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. {_suggestion(cwd, target)}") from None
    except (NotADirectoryError, FileExistsError):
        file = next((p for p in (target, *target.parents) if p.exists()), target)
        raise ToolError(f"{shown(cwd, file)} is a file, not a folder. Check the path.") from None
    except OSError as error:
        raise ToolError(f"Cannot use {path}: {error.strerror or error}.") from None
    except UnicodeError as error:
        raise ToolError(f"Cannot treat {path} as text: {error}. Use bytes in Python.") from None


def _suggestion(cwd: Path, target: Path) -> str:
    missing = next((p for p in (target, *target.parents) if p.parent.exists()), target)
    try:
        with os.scandir(missing.parent) as entries:
            names = {
                e.name.lower(): e.name for e in itertools.islice(entries, _MOST_NAMES_TO_COMPARE)
            }
    except OSError:
        names = {}
    rest = target.relative_to(missing)
    near = difflib.get_close_matches(missing.name.lower(), names)
    if not near:
        return f"Relative paths start at {cwd}. Use glob to look for it."
    return (
        f"Did you mean {' or '.join(shown(cwd, missing.parent / names[n] / rest) for n in near)}?"
    )
