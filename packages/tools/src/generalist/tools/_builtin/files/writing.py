"""Changing a file's content and nothing else about it, whole or not at all."""

import errno
import fcntl
import os
import re
import stat
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from generalist.core import ToolError
from generalist.tools._builtin.files.mistakes import damage_warnings
from generalist.tools._builtin.files.text import (
    BOM,
    TextFile,
    current_version,
    require_regular,
    usual_end,
    version_of,
)

# The folder is closed to us, the owner cannot be kept, or the file is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS)
_NAME = re.compile(r"\.generalist-[0-9a-f]{16}\.tmp")
_NOT_ENTERED = {".git", "node_modules", "site-packages", "__pycache__"}
_MOST_SECONDS = 1


def write_text(path: Path, content: str, remarks: list[str], *, named: str, expected: str) -> bytes:
    """Write `content` in the encoding and line ends of the file that it replaces, and return that.

    A file that no longer has the `expected` version is refused.
    """
    if named.endswith("/"):
        raise ToolError(f"{named} names a folder. Add the name of the file.")
    old = _old_file(path)
    before = old.data.decode(old.encoding.codec, "replace")
    content, kept = _in_style_of(before, content, has_cr_ends=old.has_cr_ends)
    data = encode(old, content)
    if expected and path.is_file() and current_version(path) not in (expected, version_of(data)):
        raise ToolError(
            f"Nothing was written, because {named} has changed since you read it. "
            "Read all of it again with read_file and keep that change, or use edit_file."
        )
    save(path, data)
    remarks += old.remarks(named)
    if kept:
        remarks.append(f"{named} keeps its {' and its '.join(kept)}.")
    if old.has_cr_ends and "\n" not in content:
        before, content = (text.replace("\r", "\n") for text in (before, content))
    remarks += damage_warnings(path.name, before, content)
    return data


def _old_file(path: Path) -> TextFile:
    """One that is missing, unreadable or binary has no style to keep."""
    try:
        return TextFile.read(path)
    except (OSError, ToolError):
        return TextFile(path)


def _in_style_of(before: str, content: str, *, has_cr_ends: bool) -> tuple[str, list[str]]:
    """`content` with the line ends and the mark of `before`, and which of those it lacked."""
    kept = []
    # Where both mix their line ends, the content is the file's own text with a change in it.
    is_mixed = "\r\n" in content and before.count("\n") != before.count("\r\n")
    end = "\r" if has_cr_ends else usual_end(before)
    if end.startswith("\r") and not is_mixed and content.count("\n") > content.count("\r\n"):
        content = content.replace("\r\n", "\n").replace("\n", end)
        kept.append("CR line ends" if has_cr_ends else "CRLF line ends")
    if before.startswith(BOM) and content and not content.startswith(BOM):
        content = BOM + content
        kept.append("byte-order mark")
    return content, kept


def encode(old: TextFile, text: str) -> bytes:
    """The bytes for a new text of a file. Raises `ToolError` if its encoding cannot hold that."""
    try:
        return old.encoding.encode(text, old.data)
    except UnicodeError as error:
        if not old.encoding.is_assumed:
            raise
        problem = str(error)
        if isinstance(error, UnicodeEncodeError):
            character = error.object[error.start]
            problem = f"that has no {character!r} (U+{ord(character):04X})"
        raise ToolError(
            f"Nothing was changed. {Path(old.path).name} was taken to be {old.encoding.name}, and "
            f"{problem}. Use other characters or an escape. If the user wants the file in UTF-8, "
            f"convert it first, as with iconv -f {old.encoding.codec} -t utf-8."
        ) from None


def save(path: Path, data: bytes) -> None:
    """Make `data` the content of the file at a real path."""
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
    with draft_beside(path, 0o600 if status else 0o666) as (draft, descriptor):
        with os.fdopen(descriptor, "wb", buffering=0, closefd=False) as file:
            _write_at(file, 0, data)
        if status:
            _copy_attributes(path, status, descriptor)
        os.fsync(descriptor)
        draft.replace(path)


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
        rest = rest[written:]
        position = position + written


@contextmanager
def draft_beside(path: Path, mode: int) -> Iterator[tuple[Path, int]]:
    """A new file and its descriptor. A lock shows that it is in use, and ends with our process."""
    while True:
        draft = path.with_name(f".generalist-{os.urandom(8).hex()}.tmp")
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Another session may have cleared it away in the moment before it was locked.
            if draft.exists():
                yield draft, descriptor
                return
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)


def remove_abandoned_drafts(project: Path) -> None:
    """Look for a second at most, in shallow folders first. No link is followed."""
    deadline = time.monotonic() + _MOST_SECONDS
    # On macOS, looking into the folders of a home directory sets off privacy prompts.
    is_home = Path(os.path.realpath(Path("~").expanduser())).is_relative_to(project)
    folders = deque([str(project)])
    while folders and time.monotonic() < deadline:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if _NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    _remove_if_abandoned(Path(entry))
                elif entry.is_dir(follow_symlinks=False) and not (
                    is_home or entry.name in _NOT_ENTERED
                ):
                    folders.append(entry.path)


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(draft, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
        finally:
            os.close(descriptor)
