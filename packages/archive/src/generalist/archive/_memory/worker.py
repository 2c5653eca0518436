"""The one thread that uses the store. Jobs run in the order in which they were given."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from generalist.archive import _disk
from generalist.core import StorageError

if TYPE_CHECKING:
    from generalist.archive._memory.store import Store

T = TypeVar("T")
_Job = tuple[Future[Any], Callable[[], Any]]


class Worker:
    """Until the database exists, only a job that `creates` it loads SQLModel or writes a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._store: Store | None = None
        self._closed = False

    def submit(
        self, job: Callable[["Store"], T], *, creates: bool = False
    ) -> "asyncio.Future[T | None]":
        """Queue a job now. Its result is `None` if there is no database for it to run on."""

        def run() -> T | None:
            store = self._open(creates)
            return job(store) if store else None

        return self._queue(run)

    async def aclose(self, seconds: float) -> None:
        """Finish the jobs that are queued, but wait no longer than this."""
        if self._thread and not self._closed:
            last = self._queue(self._close)
            self._closed = True
            self._jobs.put(None)
            await asyncio.wait([last], timeout=seconds)
            last.cancel()
        self._closed = True

    def _queue(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        if self._closed:
            raise StorageError("This memory has been closed. Make another.")
        if not self._thread:
            # A daemon, unlike an executor's threads, so that a locked file cannot hold up exit.
            self._thread = threading.Thread(target=self._work, name="memory", daemon=True)
            self._thread.start()
        future: Future[T] = Future()
        self._jobs.put((future, job))
        return asyncio.wrap_future(future)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
        self._close()  # Its own job is cancelled if `aclose` gives up.

    def _close(self) -> None:
        if self._store:
            self._store.close()

    def _open(self, creates: bool) -> "Store | None":
        if not self._store:
            with _disk.explained("use", self.path):
                if not (creates or self.path.exists() or self.path.is_symlink()):
                    return None
                _refuse_links(self.path)
            from generalist.archive._memory.store import Store

            self._store = Store(self.path)
        return self._store


def _refuse_links(path: Path) -> None:
    for each in (path.parent, *(Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal"))):
        if each.is_symlink():
            raise StorageError(
                f"{each} is a symbolic link, which memory does not follow. "
                "Remove it, or put what it points to in its place."
            )
