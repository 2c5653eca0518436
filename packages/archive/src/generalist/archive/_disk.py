"""Private files that appear whole, survive a crash and can be locked."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from generalist.core import StorageError

DRAFT_PREFIX = ".draft-"
_PATIENCE_SECONDS = 2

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


def open_plain(path: Path, flags: int = os.O_RDONLY) -> FileIO:
    """Open a file, never through a symbolic link. One that may be created is made private."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o600)
    if flags & os.O_CREAT:
        _restrict(descriptor, 0o600)
    return FileIO(descriptor, "r+" if flags & os.O_RDWR else "r")


def make_folder(path: Path) -> None:
    if not path.is_dir():
        if not path.parent.is_dir():
            make_folder(path.parent)
        path.mkdir(0o700, exist_ok=True)
        _restrict(path, 0o700)
        sync_folder(path.parent)
    elif path.stat().st_mode & 0o777 != 0o700:
        _restrict(path, 0o700)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_at(file: FileIO, offset: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.pwrite(file.fileno(), rest, offset + len(data) - len(rest)) :]
    # The kernel's own stamp is too coarse to say which of two files changed last.
    now = time.time_ns()
    with suppress(PermissionError):
        os.utime(file.fileno(), ns=(now, now))
    sync(file.fileno())


def publish(path: Path, data: bytes, *, replace: bool = False) -> FileIO:
    """Make a file appear at once, whole and locked. Raises `FileExistsError` unless `replace`."""
    _remove_abandoned_drafts(path.parent)
    descriptor, name = tempfile.mkstemp(prefix=DRAFT_PREFIX, dir=path.parent)
    draft = Path(name)
    file = FileIO(descriptor, "r+")
    try:
        _restrict(descriptor, 0o600)
        fcntl.flock(file, fcntl.LOCK_EX)
        write_at(file, 0, data)
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    except BaseException:
        file.close()
        raise
    finally:
        draft.unlink(missing_ok=True)
    return file


def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError), open_plain(draft) as file:
            # A draft is locked before it is written to, so an empty one may be just beginning.
            if os.fstat(file.fileno()).st_size and not is_owned(file):
                draft.unlink()


def claim(path: Path, flags: int = os.O_RDONLY) -> FileIO | None:
    """Open and lock a file, or return `None` if it has an owner. Mere lookers are waited for."""
    file = open_plain(path, flags)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    try:
        while not _try_lock(file, fcntl.LOCK_EX):
            if is_owned(file) or time.monotonic() > deadline:
                file.close()
                return None
            time.sleep(0.001)
        path.lstat()  # Its last owner may have deleted it.
    except BaseException:
        file.close()
        raise
    return file


def is_owned(file: FileIO) -> bool:
    """Whether another has claimed the file. Looking takes a shared lock, which no owner does."""
    if not _try_lock(file, fcntl.LOCK_SH):
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


def release(file: FileIO) -> None:
    # Closing alone would leave the lock with any child that has forked but not yet exec'd.
    with file:
        fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path) -> Iterator[FileIO]:
    """Wait for the only turn at a file, which is created if need be."""
    file = open_plain(path, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file
    finally:
        release(file)


def _try_lock(file: FileIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _restrict(target: int | Path, mode: int) -> None:
    with suppress(PermissionError):  # It is another user's, or the file system has no modes.
        if isinstance(target, Path):
            target.chmod(mode)
        else:
            os.fchmod(target, mode)
