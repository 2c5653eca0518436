"""Locks that processes take on files and folders.

A lock belongs to an open file, so it ends when its process does, however that ends. Two threads
that each open the file exclude one another just as two processes do.
"""

import fcntl
import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

OpenFile: TypeAlias = int | io.IOBase | IO[bytes]

_SECONDS_BETWEEN_TRIES = 0.005


@contextmanager
def locked(path: Path, *, timeout: float | None = None) -> Iterator[int]:
    """Hold the lock file at `path`, and give its descriptor.

    The file is made private if it is missing, and is never reached through a link. Raises
    `TimeoutError` if another still holds it after `timeout` seconds. By default it waits for ever.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        with suppress(PermissionError):  # It is another user's, or the file system has no modes.
            os.fchmod(descriptor, 0o600)
        lock(descriptor, timeout=timeout)
        try:
            yield descriptor
        finally:
            unlock(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Wait for, and hold, the lock on a folder. This leaves no lock file among the user's files."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        lock_if_supported(descriptor)
        yield
    finally:
        os.close(descriptor)


def lock(file: OpenFile, *, timeout: float | None = None) -> None:
    """Wait for the exclusive lock. Raises `TimeoutError` after `timeout` seconds."""
    if timeout is None:
        fcntl.flock(file, fcntl.LOCK_EX)
        return
    deadline = time.monotonic() + timeout
    while not try_lock(file):
        if time.monotonic() >= deadline:
            raise TimeoutError("Another process holds the lock.")
        time.sleep(_SECONDS_BETWEEN_TRIES)


def lock_if_supported(file: OpenFile) -> None:
    """As `lock`, but go on without one on those network file systems that have none."""
    with suppress(OSError):
        lock(file)


def try_lock(file: OpenFile, *, shared: bool = False) -> bool:
    """Take the lock if that needs no waiting, and say whether it was taken."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(file: OpenFile) -> None:
    """Closing alone would leave the lock with any child that has forked but not yet exec'd."""
    fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(file: OpenFile) -> bool:
    """Whether another holds the exclusive lock. Those who only ask do not disturb each other."""
    if not try_lock(file, shared=True):
        return True
    unlock(file)
    return False
