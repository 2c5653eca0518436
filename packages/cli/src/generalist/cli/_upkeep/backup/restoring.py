"""Putting unpacked files in their places."""

import fcntl
import filecmp
import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from generalist.cli._config.profile import Profile
from generalist.cli._upkeep.backup import contents
from generalist.core import StorageError
from generalist.host.files import scratch_folder


def differs(source: Path, target: Path) -> bool:
    if contents.is_database(source) and contents.is_database(target):
        # Its latest changes may be in a log beside it, which a copy takes in.
        with scratch_folder(source.parent) as scratch, suppress(sqlite3.Error):
            contents.copy_database(target, copy := scratch / "database")
            return not filecmp.cmp(source, copy, shallow=False)
    return not (target.is_file() and filecmp.cmp(source, target, shallow=False))


def check_place(profile: Profile, target: Path) -> None:
    """Raise `StorageError` unless the file can go there, inside the profile, with nothing lost."""
    for folder in (each for each in target.parents if profile.folder in each.parents):
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise _refusal(f"{folder} is a link or a file, and not a folder. Move it aside")
    if target.exists() and not target.is_file():
        raise _refusal(f"{target} is not a file. Move it aside")
    if target.suffix == ".jsonl" and target.exists():
        with target.open("rb") as journal:
            try:
                fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                raise _refusal(f"A running session has {target} open. End it") from None


def put(source: Path, target: Path) -> None:
    """A link at `target` is itself replaced, and what it leads to is left alone."""
    for folder in reversed(target.parents):
        if not folder.is_dir():
            folder.mkdir(mode=0o700)
    if contents.is_database(source):
        if contents.is_database(target) and not target.is_symlink():
            with suppress(sqlite3.Error):  # A damaged one is replaced like any other file.
                contents.copy_database(source, target)
                return
        for ending in contents.SIDECARS:  # SQLite would replay the old log into the new file.
            Path(f"{target}{ending}").unlink(missing_ok=True)
    # The source is already in a draft folder that any later command would clear away. So a second
    # one is needed only to cross to another file system.
    with suppress(OSError):
        _move_durably(source, target)
        return
    with scratch_folder(target.parent) as scratch:
        _move_durably(Path(shutil.copy2(source, scratch)), target)


def _move_durably(source: Path, target: Path) -> None:
    with source.open("rb") as file:
        os.fsync(file.fileno())
    source.replace(target)


def _refusal(reason: str) -> StorageError:
    return StorageError(f"{reason}, and try again. Nothing was restored.")
