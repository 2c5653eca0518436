"""What a journal needs of its file: to appear whole, to survive a crash, and to have one owner.

The owner is the process that holds the file's exclusive lock. A process that only wants to know
whether there is an owner takes a shared lock for a moment, so that the two can be told apart.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from generalist.core import StorageError
from generalist.host import files, locks

# Earlier releases gave their temporary files names that start like this.
_OLDER_PREFIX = ".draft-"
_CLAIM_SECONDS = 2

sync = getattr(os, "fdatasync", os.fsync)


@contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `StorageError`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Could not {action} {path}: {error.strerror or error}. "
            "Check the free space and permissions there, and try again."
        ) from error


def make_folder(path: Path) -> None:
    """Make sure that the folder exists and is private, even if its mode has been changed."""
    files.make_private_folder(path, durable=True)
    if path.stat().st_mode & 0o777 != 0o700:
        files.set_mode(path, 0o700)


def write_at(file: FileIO, offset: int, data: bytes) -> None:
    """Write all of the data at this offset, and wait until it is on the disk."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(file.fileno(), rest, offset)
        rest = rest[written:]
        offset += written
    # The kernel's own stamp is too coarse to say which of two files changed last.
    now = time.time_ns()
    with suppress(PermissionError):
        os.utime(file.fileno(), ns=(now, now))
    sync(file.fileno())


def publish(path: Path, data: bytes, *, replace: bool = False) -> FileIO:
    """Make a file appear at once, whole and already ours. The caller must `release` it.

    Raises `FileExistsError` if the name is taken, unless `replace` is set.
    """
    with files.temporary_file(path.parent) as (temporary, descriptor):
        # The lock goes with the duplicate, which outlives this block.
        file = FileIO(os.dup(descriptor), "r+")
        try:
            files.set_mode(descriptor, 0o600)
            locks.lock(file)  # Other temporary files can do without a lock, but a journal cannot.
            write_at(file, 0, data)
            if replace:
                temporary.replace(path)
            else:
                path.hardlink_to(temporary)
        except BaseException:
            file.close()
            raise
    return file


def remove_left_overs(folder: Path, *, copies_of: os.stat_result | None = None) -> None:
    """Remove what crashes during `publish` have left in one of the archive's own folders.

    A left-over may be a second name of a published file. If the caller owns that file, its own lock
    makes the left-over look in use, so it passes the file's status as `copies_of`.
    """
    for path in folder.glob(".*"):
        if files.TEMPORARY_FILE_NAME.fullmatch(path.name) or path.name.startswith(_OLDER_PREFIX):
            with suppress(FileNotFoundError):
                if copies_of and os.path.samestat(path.lstat(), copies_of):
                    path.unlink()
                else:
                    files.remove_if_abandoned(path)


def claim(path: Path, flags: int = os.O_RDONLY) -> FileIO | None:
    """Open a file and become its owner, or return `None` if it has one already."""
    file = files.open_private(path, flags)
    deadline = time.monotonic() + _CLAIM_SECONDS
    try:
        while not locks.try_lock(file):
            # If it has no owner, the lock is held only by another process that is checking.
            if locks.is_locked(file) or time.monotonic() > deadline:
                file.close()
                return None
            time.sleep(0.001)
        path.lstat()  # Its last owner may have deleted it.
    except BaseException:
        file.close()
        raise
    return file


def release(file: FileIO) -> None:
    """Stop being the file's owner, and close it."""
    with file:
        locks.unlock(file)
