"""The archive's threads as a queue of jobs, and the ways that a write can go wrong."""

import errno
import json
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

ERRORS = ("full", "unsynced", "folder_unsynced")
_write = os.pwrite


class Threads(Executor):
    """Stands in for every thread of one process. Jobs run in order, each when it is told to."""

    def __init__(self) -> None:
        self._jobs: deque[tuple[Future[Any], Callable[[], object]]] = deque()

    @contextmanager
    def serving_archives(self) -> Iterator[None]:
        """Take the jobs of the archives and journals that are made in this block."""
        with (
            patch("generalist.archive._archive.ThreadPoolExecutor", lambda *_: self),
            patch("generalist.archive._journal.ThreadPoolExecutor", lambda *_: self),
        ):
            yield

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._jobs.append((Future(), partial(fn, *args, **kwargs)))
        return self._jobs[-1][0]

    def run_next(self) -> Future[Any] | None:
        """Run the first job that has not been cancelled, if there is one."""
        while self._jobs:
            future, job = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
                return future
        return None


def failing(error: str | None) -> AbstractContextManager[object]:
    """Have a system call fail as one of `ERRORS`."""

    def fail(*_: object) -> None:
        raise OSError(errno.EIO, "Input/output error")

    def fill(descriptor: int, data: bytes, offset: int) -> None:
        _write(descriptor, data[: len(data) * 2 // 3], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    match error:
        case "full":
            return patch("os.pwrite", fill)
        case "unsynced":
            return patch("generalist.archive._disk.sync", fail)
        case "folder_unsynced":
            return patch("os.fsync", fail)
    return nullcontext()


def tearing(percent: int, on_tear: Callable[[], None]) -> AbstractContextManager[object]:
    """Call `on_tear` when a write has put just this much of its data in the file."""

    def write(descriptor: int, data: bytes, offset: int) -> int:
        _write(descriptor, data[: len(data) * percent // 100], offset)
        on_tear()
        return _write(descriptor, data, offset)

    return patch("os.pwrite", write)


def count_entries(journal: Path) -> int:
    """The whole lines after the header, counted without the archive's own reader."""
    try:
        *lines, tail = journal.read_bytes().split(b"\n")
    except FileNotFoundError:
        return 0
    if tail and _is_json(tail):
        lines.append(tail)
    return len(lines) - 1  # The first line is the header.


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
