"""Which file a path names, whether the user's rules allow it, and what is wrong with it."""

import difflib
import errno
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from generalist.core import ToolError
from generalist.core._internal import look_alike_paths
from generalist.tools._builtin.files.mistakes import RAW_STRINGS, added_controls

_MOST_NAMES_TO_COMPARE = 5_000
_MOST_CHARACTERS_NAMED = 3
_NOTHING = "(?!)"
_LEFT_OUT = "Paths that the user's rules hide or deny were left out."


class PathFilter:
    """Keeps one call away from the paths that the user has hidden or denied.

    The gate judges only the path that a call names. A search or a listing reaches many more, and
    asks here about each. `hidden` and `denied` are regular expressions for absolute paths, or empty
    for none.
    """

    def __init__(self, hidden: str = "", denied: str = "") -> None:
        self._hidden = re.compile(hidden or _NOTHING)
        self._denied = re.compile(denied or _NOTHING)
        self._has_left_out = False
        self.allows_all = not (hidden or denied)

    @property
    def remarks(self) -> list[str]:
        """What to tell a model, so that it does not take a filtered result for the whole."""
        return [_LEFT_OUT] if self._has_left_out else []

    def allows(self, path: str | Path) -> bool:
        if self._hidden.match(str(path)) or self._denied.match(str(path)):
            self._has_left_out = True
            return False
        return True

    def check(self, path: str | Path, named: str) -> None:
        """Raise `ToolError` if `path`, which the model called `named`, is not to be used."""
        if self._hidden.match(str(path)):
            raise ToolError(
                f"[policy] hide covers {named}, or it is private. Do without it, or ask the user."
            )
        if self._denied.match(str(path)):
            raise ToolError(f"A deny rule covers {named}. Do without it, or ask the user.")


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
def explaining_errors(cwd: Path, path: str) -> Iterator[Path]:
    """Locate a path, and turn the system's errors about it into `ToolError`."""
    target = locate(cwd, path)
    try:
        yield target
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. {_suggestion(cwd, target, path)}") from None
    except (NotADirectoryError, FileExistsError):
        file = next((p for p in (target, *target.parents) if p.exists()), target)
        raise ToolError(f"{shown(cwd, file)} is a file, not a folder. Check the path.") from None
    except OSError as error:
        raise ToolError(f"Cannot use {path}: {error.strerror or error}.") from None
    except UnicodeError as error:
        raise ToolError(f"Cannot treat {path} as text: {error}. Use bytes in Python.") from None


def look_alike_hint(cwd: Path, missing: Path) -> str:
    """Sentences that spell out the paths that look like a missing one, if there are any.

    No tool uses such a path in place of the one it was given, which is what the gate judged.
    """
    return _spell_look_alikes(cwd, missing, look_alike_paths(missing))


def check_new_name(cwd: Path, target: Path) -> list[str]:
    """Refuse to make a file or folder that nobody could tell from one beside it.

    Returns warnings about a new name that is allowed, but may be a mistake.
    """
    if os.path.lexists(target):
        return []
    new = _first_missing(target)
    look_alikes = look_alike_paths(new, _MOST_NAMES_TO_COMPARE)
    rest = target.relative_to(new)
    # A difference of case can be seen, so it earns only a warning.
    confusable = [other / rest for other in look_alikes if other.name.lower() != new.name.lower()]
    if confusable:
        hint = look_alike_hint(cwd, target) or _spell_look_alikes(cwd, target, confusable)
        raise ToolError(
            f"Nothing was written, because that name is new and looks like another. {hint} "
            "To have both, create the new one with Python or bash."
        )
    warnings = [
        f"{shown(cwd, new)} is new, and differs only in case from {shown(cwd, other)}, "
        "which was not changed."
        for other in look_alikes
    ]
    name = shown(cwd, target)
    if any(character < " " for character in name):
        warnings.append(f"The new name {name!r} holds a control character. Separate folders by /.")
    return warnings


def _spell_look_alikes(cwd: Path, missing: Path, paths: list[Path]) -> str:
    if not paths:
        return ""
    given = shown(cwd, missing)
    names = [shown(cwd, path) for path in paths]
    if all(name.lower() == given.lower() for name in names):
        return f"Did you mean {' or '.join(names)}? Case matters here."
    choices = " or ".join(spelled_out(name, given) for name in names)
    return f"Did you mean {choices}? {_difference(names[0], given)} Copy the name as quoted here."


def _first_missing(target: Path) -> Path:
    """The outermost part of a path that does not exist."""
    return next((p for p in (target, *target.parents) if p.parent.exists()), target)


def _suggestion(cwd: Path, target: Path, path: str) -> str:
    if hint := look_alike_hint(cwd, target):
        return hint
    if "*" in path:
        return "A path takes no wildcards. Give them to glob, or to grep as glob=."
    if controls := added_controls("", path):
        return f"It holds control characters ({controls}). {RAW_STRINGS}"
    missing = _first_missing(target)
    try:
        with os.scandir(missing.parent) as entries:
            first_entries = itertools.islice(entries, _MOST_NAMES_TO_COMPARE)
            names = {entry.name.lower(): entry.name for entry in first_entries}
    except OSError:
        names = {}
    rest = target.relative_to(missing)
    near = difflib.get_close_matches(missing.name.lower(), names)
    if not near:
        return f"Relative paths start at {cwd}. Use glob to look for it."
    choices = []
    for name in near:
        choice = shown(cwd, missing.parent / names[name] / rest)
        is_plain = choice.isascii() and choice == choice.strip()
        choices.append(choice if is_plain else spelled_out(choice, path))
    return f"Did you mean {' or '.join(choices)}?"


def spelled_out(name: str, given: str) -> str:
    """`name` as a string literal, with an escape for each unusual character that `given` lacks."""
    return '"' + "".join(_escape(character, given) for character in name) + '"'


def _difference(name: str, given: str) -> str:
    """A sentence on how the true `name` differs from the look-alike that was `given`."""
    sides = {"it has": _only_in(name, given), "yours has": _only_in(given, name)}
    details = ", and ".join(f"{side} {unusual}" for side, unusual in sides.items() if unusual)
    return f"They only look alike: {details}." if details else "They only look alike."


def _escape(character: str, given: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable() and (character.isascii() or character in given):
        return character
    # Both Python and JSON read this form, which is not so of \xa0.
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _only_in(text: str, other: str) -> str:
    unusual = [c for c in dict.fromkeys(text) if not c.isascii() and c not in other]
    names = (f"U+{ord(c):04X} {unicodedata.name(c, '')}" for c in unusual[:_MOST_CHARACTERS_NAMED])
    return ", ".join(name.strip() for name in names)


def exists(path: Path) -> bool:
    """Raises `OSError` if it cannot tell. From Python 3.14, `Path.exists` says no instead."""
    try:
        path.stat()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return False
    return True
