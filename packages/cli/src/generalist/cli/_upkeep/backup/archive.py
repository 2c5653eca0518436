"""The file: a gzipped tar whose first member is a manifest, and whose others are plain files."""

import gzip
import io
import json
import os
import shutil
import sqlite3
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from generalist.cli._config.profile import Profile
from generalist.cli._upkeep.backup import contents
from generalist.core import ConfigError
from generalist.core._internal import JsonObject, one_line
from generalist.host.files import replacing, scratch_folder

_MANIFEST = "manifest.json"
_FORMAT = "generalist-backup"
_VERSION = 1
_LONGEST_MANIFEST = 65_536
_MOST_FILES = 1_000_000


def write(profile: Profile, target: Path, *, keys: bool, warn: Callable[[str], None]) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    names = list(contents.files(profile, keys=keys, warn=warn))
    created = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = {"format": _FORMAT, "version": _VERSION, "created": created}
    text = json.dumps({**manifest, "keys": keys, "files": len(names)}).encode()
    with (
        replacing(target) as file,
        scratch_folder(target.parent) as scratch,
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as tar,
    ):
        tar.addfile(_header(_MANIFEST, len(text), time.time(), 0), io.BytesIO(text))
        for name in names:
            with suppress(FileNotFoundError):  # A running session has just removed it.
                _add(tar, name, _consistent_copy(profile.home / name, scratch, warn))


def describe(path: Path) -> JsonObject:
    """Its manifest. Raises `ConfigError`."""
    with _opened(path) as (_, manifest):
        return manifest


def unpack(path: Path, folder: Path) -> list[str]:
    """Fill an empty folder, and return the files' names. Raises `ConfigError`."""
    names: list[str] = []
    with _opened(path) as (tar, _):
        while member := tar.next():
            if not (member.isreg() and contents.belongs(member.name)):
                name = one_line(member.name, 100)
                raise ConfigError(f"{path} holds {name}, which no backup does. It was not used.")
            if len(names) >= _MOST_FILES or member.size > shutil.disk_usage(folder).free:
                raise ConfigError(f"{path} holds more than there is room for in {folder.parent}.")
            _extract(tar, member, folder / member.name)
            names.append(member.name)
    return names


def _consistent_copy(path: Path, scratch: Path, warn: Callable[[str], None]) -> Path:
    """The file itself, or for a database, a copy that no transaction is halfway through."""
    if not contents.is_database(path):
        return path
    copy = scratch / "database"
    copy.unlink(missing_ok=True)
    try:
        contents.copy_database(path, copy)
    except sqlite3.Error as error:
        warn(f"SQLite cannot read {path} ({error}), so it is stored as it is.")
        return path
    return copy


def _add(tar: tarfile.TarFile, name: str, source: Path) -> None:
    with source.open("rb") as file:
        facts = os.fstat(file.fileno())
        tar.addfile(_header(name, facts.st_size, facts.st_mtime, facts.st_mode), file)


def _header(name: str, size: int, modified: float, mode: int) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.size = size
    header.mtime = modified
    header.mode = _private(mode)
    return header


def _private(mode: int) -> int:
    """For the owner alone, who can still run it if they could before."""
    return 0o600 | (mode & 0o100)


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path) -> None:
    source = tar.extractfile(member)
    assert source
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as file:
        shutil.copyfileobj(source, file)
    target.chmod(_private(member.mode))
    os.utime(target, (member.mtime, member.mtime))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[tarfile.TarFile, JsonObject]]:
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            yield tar, _manifest(tar, path)
            stream.read(tarfile.RECORDSIZE * 2)  # The checksum comes after the last padding.
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, OverflowError):
        raise ConfigError(
            f"{path} is damaged, or is not a backup. `generalist backup list` shows the others."
        ) from None


def _manifest(tar: tarfile.TarFile, path: Path) -> JsonObject:
    first = tar.next()
    file = None
    if first and first.name == _MANIFEST and first.isreg():
        file = tar.extractfile(first)
    match json.loads(file.read(_LONGEST_MANIFEST)) if file else None:
        case {"format": kind, "version": int(version), **facts} if kind == _FORMAT:
            if version > _VERSION:
                raise ConfigError(f"{path} was made by a newer generalist. Update this one.")
            return {name: facts.get(name) for name in ("created", "keys", "files")}
    raise ValueError("no manifest")
