"""Changing a file's content and nothing else about it, whole or not at all."""

import errno
import os
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from generalist.core import ToolError
from generalist.tools._files.escapes import damage_warnings, may_be_damaged
from generalist.tools._files.reading import open_bytes, read_whole, require_regular
from generalist.tools._files.text import BOM, UTF8, encoding_of

# Held from reading a file to saving it. One lock for all, since a file can have many names.
changing = threading.Lock()
# The folder is closed to us, the owner cannot be kept, or the file is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS)


def write_text(path: Path, content: str, remarks: list[str], *, named: str) -> int:
    """Write `content` and return its size. Text that came from a UTF-16 file goes back as such."""
    if named.endswith("/"):
        raise ToolError(f"{named} names a folder. Add the name of the file.")
    with changing:
        encoding = UTF8
        if content.startswith(BOM) and path.is_file():
            with open_bytes(path) as file:
                encoding = encoding_of(file.read(4)) or UTF8
        data = content.encode(*encoding)
        before = _old_text(path) if may_be_damaged(content) else ""
        save(path, data)
    remarks += damage_warnings(path.name, before, content)
    return len(data)


def _old_text(path: Path) -> str:
    try:
        return read_whole(path)[0]
    except (OSError, UnicodeError, ToolError):
        return ""


def save(path: Path, data: bytes) -> None:
    """Make `data` the content of the file at a real path. Hold `changing` around this."""
    try:
        status = path.stat()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return _replace(path, data, None)
    require_regular(path, status)
    # The mode is checked too because root may write to anything.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise ToolError(f"{path} is read-only. If it is meant to change, make it writable first.")
    if status.st_nlink == 1:
        try:
            return _replace(path, data, status)
        except OSError as error:
            if error.errno not in _CANNOT_REPLACE:
                raise
    return _overwrite(path, data)


def _replace(path: Path, data: bytes, status: os.stat_result | None) -> None:
    draft = path.with_name(f".generalist-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if status else 0o666)
    try:
        with os.fdopen(descriptor, "wb", buffering=0) as file:
            _write_at(file, 0, data)
            if status:
                _copy_attributes(path, status, descriptor)
            os.fsync(descriptor)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _copy_attributes(path: Path, status: os.stat_result, descriptor: int) -> None:
    # A change of owner clears the set-user-ID bit, so the mode comes after it.
    os.fchown(descriptor, status.st_uid, status.st_gid)
    if sys.platform == "linux":
        names = []
        with suppress(OSError):
            names = os.listxattr(path)
        for name in names:
            os.setxattr(descriptor, name, os.getxattr(path, name))
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place, which keeps hard links, and put the old bytes back on failure."""
    with path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        covered = file.read(len(data))
        try:
            # Growing comes first, so a full disk is met before any old byte is touched.
            _write_at(file, size, data[size:])
            _write_at(file, 0, data[:size])
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(size)
            _write_at(file, 0, covered)
            raise
        file.truncate(len(data))


def _write_at(file: BinaryIO, position: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(file.fileno(), rest, position)
        rest, position = rest[written:], position + written
