"""Which of a profile's files a backup holds. Each is named by its path from the home directory."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from generalist.cli._config.profile import Profile
from generalist.core import StorageError

_KEYS = re.compile(r"\.generalist\.env|\.generalist/(mcp-auth|browser)(/.*)?", re.S | re.I)
_LEFT_OUT = re.compile(
    r"""\.generalist/(
        backups | profiles | cache | checkpoints | logs | overlays | prefixes
        | plugins/[^/]+\.compiled
        | (jobs|gateway)/[^/]+\.lock
        | desk/[^/]+/evidence
        | history/scopes/[^/]+/(index\.[^/]+ | [^/]+\.open)
        | .*/__pycache__
        | (.*/)?\.draft-generalist-[^/]+
    )(/.*)?""",
    re.S | re.I | re.X,
)
_DATABASE_HEADER = b"SQLite format 3\0"
_LOCK_PATIENCE = 10
SIDECARS = ("-wal", "-shm", "-journal")


def is_key(name: str) -> bool:
    """Whether it holds API keys, sign-ins or cookies."""
    return bool(_KEYS.fullmatch(name))


def belongs(name: str) -> bool:
    """Whether it is inside the profile, and of a kind that a backup can hold."""
    first, *rest = name.split("/")
    is_inside = first == ".generalist" if rest else first == ".generalist.env"
    is_plain = "\0" not in name and not {"", ".", ".."} & set(rest)
    return is_inside and is_plain and not _LEFT_OUT.fullmatch(name)


def files(profile: Profile, *, keys: bool, warn: Callable[[str], None]) -> Iterator[str]:
    def walk(path: Path) -> Iterator[str]:
        name = path.relative_to(profile.home).as_posix()
        if not belongs(name) or (is_key(name) and not keys) or _is_sidecar(path):
            return
        # Settings are often links into a repository of dotfiles. Other links could lead anywhere.
        if path.is_symlink() and not (name.count("/") < 2 and path.is_file()):
            warn(f"{path} is a link, and is left out.")
        elif path.is_dir():
            for child in sorted(path.iterdir()):
                yield from walk(child)
        elif path.is_file():
            yield name

    for path in (profile.env_file, *sorted(profile.folder.glob("*"))):
        yield from walk(path)


def is_database(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  (pathlib's raises on a name that is too long)
        return False
    with path.open("rb") as file:
        return file.read(len(_DATABASE_HEADER)) == _DATABASE_HEADER


def copy_database(source: Path, target: Path) -> None:
    """One committed state, whoever has either open. Raises `sqlite3.Error` if one is damaged."""

    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Python would try for ever.
            raise StorageError(
                f"The database {source.name} is locked. End the program that uses it, and retry."
            )

    with (
        closing(sqlite3.connect(source, timeout=_LOCK_PATIENCE)) as origin,
        closing(sqlite3.connect(target, timeout=_LOCK_PATIENCE)) as copy,
    ):
        origin.backup(copy, progress=give_up_if_locked)


def _is_sidecar(path: Path) -> bool:
    return path.name.endswith(SIDECARS) and is_database(Path(str(path).rpartition("-")[0]))
