"""Changing a file's content and nothing else about it, whole or not at all."""

import errno
import os
import stat
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from generalist.core import ToolError
from generalist.host.files import TEMPORARY_FILE_NAME, remove_if_abandoned, temporary_file
from generalist.tools._builtin.files.ignoring import holds_home
from generalist.tools._builtin.files.mistakes import damage_warnings
from generalist.tools._builtin.files.text import (
    UNREAD,
    TextFile,
    current_version,
    require_regular,
    usual_end,
    version_of,
    with_mark_of,
)

# The folder is closed to us, the owner cannot be kept, or the file is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EINVAL, errno.EBUSY, errno.EROFS)
_NOT_ENTERED = {".git", "node_modules", "site-packages", "__pycache__"}
_MOST_SECONDS = 1
_is_in_sandbox = False


def save_as_in_sandbox() -> None:
    """The process in the sandbox calls this first.

    It then gives a file a copy of its own when it saves it, since its other links may lie outside.
    """
    global _is_in_sandbox
    _is_in_sandbox = True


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
        _refuse_unseen(path, named, expected, is_text=bool(old.data))
    save(path, data)
    remarks += old.remarks(named)
    if kept:
        remarks.append(f"{named} keeps its {' and its '.join(kept)}.")
    if old.has_cr_ends and "\n" not in content:
        before = before.replace("\r", "\n")
        content = content.replace("\r", "\n")
    remarks += damage_warnings(path.name, before, content)
    return data


def _refuse_unseen(path: Path, named: str, expected: str, *, is_text: bool) -> None:
    if expected != UNREAD:
        raise ToolError(
            f"Nothing was written, because {named} has changed since you read it. "
            "Read all of it again with read_file and keep that change, or use edit_file."
        )
    if is_text:
        # A small model follows one plain step, and takes any other way out that it is offered.
        raise ToolError(
            f"Nothing was written, because {named} exists and you have not read it. "
            f"First look at it with read_file({named!r}). Then write it, keeping what matters."
        )
    if path.stat().st_size:
        raise ToolError(
            f"Nothing was written, because {named} exists and cannot be read as text. "
            "Use another name, or delete it first if it is meant to go."
        )


def _old_file(path: Path) -> TextFile:
    """The file to be replaced. If it is missing, unreadable or binary, it counts as empty."""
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
    marked = with_mark_of(before, content)
    if content and marked != content:
        content = marked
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
    """Make `data` the content of the file at a real path, keeping its owner, mode and links.

    Where possible a new file takes the old one's place, so that a crash cannot leave half of each.
    A file with other hard links, or one that we cannot replace, is written in place.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return _replace(path, data, None)
    require_regular(path, status)
    # The mode is checked too because root may write to anything.
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise ToolError(f"{path} is read-only. If it is meant to change, make it writable first.")
    if status.st_nlink > 1 and _is_in_sandbox:
        return _replace(path, data, status)
    if status.st_nlink == 1:
        try:
            return _replace(path, data, status)
        except OSError as error:
            # In the sandbox, this error is a refusal, and a write in place would be dropped.
            is_refused = _is_in_sandbox and error.errno == errno.EROFS
            if is_refused or error.errno not in _CANNOT_REPLACE:
                raise
    return _overwrite(path, data)


def _replace(path: Path, data: bytes, status: os.stat_result | None) -> None:
    with temporary_file(path.parent, 0o600 if status else 0o666) as (temporary, descriptor):
        with os.fdopen(descriptor, "wb", buffering=0, closefd=False) as file:
            _write_at(file, 0, data)
        if status:
            _copy_attributes(path, status, descriptor)
        os.fsync(descriptor)
        temporary.replace(path)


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
        position += written


def remove_abandoned_files(project: Path) -> None:
    """Remove the temporary files that a killed process left in the middle of `save`.

    It looks for a second at most, in shallow folders first, and follows no link.
    """
    deadline = time.monotonic() + _MOST_SECONDS
    enters_folders = not holds_home(project)
    folders = deque([str(project)])
    while folders and time.monotonic() < deadline:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if enters_folders and entry.name not in _NOT_ENTERED:
                        folders.append(entry.path)
                elif _is_temporary(entry):
                    remove_if_abandoned(Path(entry))


def _is_temporary(entry: os.DirEntry[str]) -> bool:
    return bool(TEMPORARY_FILE_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False)
