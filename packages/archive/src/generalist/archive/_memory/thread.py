"""The one thread that uses memory's database."""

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
    from generalist.archive._memory.store import EpisodeStore

T = TypeVar("T")
_Queued = tuple[Future[Any], Callable[[], Any]]


class DatabaseThread:
    """Runs operations on the `EpisodeStore` one at a time, in the order they were submitted.

    The thread starts with the first operation. Until the database exists, only an operation that
    `creates` it imports SQLModel or writes a file, so memory costs nothing if it is never turned
    on.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._operations: SimpleQueue[_Queued | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._store: EpisodeStore | None = None
        self._closed = False

    def submit(
        self, operation: Callable[["EpisodeStore"], T], *, creates: bool = False
    ) -> "asyncio.Future[T | None]":
        """Queue an operation. Its result is `None` if there is no database for it to run on."""

        def run() -> T | None:
            store = self._open(creates)
            return operation(store) if store else None

        return self._queue(run)

    async def aclose(self, seconds: float) -> None:
        """Finish the operations that are queued, but wait no longer than this."""
        if self._thread and not self._closed:
            last = self._queue(self._close)
            self._closed = True
            self._operations.put(None)
            await asyncio.wait([last], timeout=seconds)
            last.cancel()
        self._closed = True

    def _queue(self, operation: Callable[[], T]) -> "asyncio.Future[T]":
        if self._closed:
            raise StorageError("This memory has been closed. Make another.")
        if not self._thread:
            # A daemon, unlike an executor's threads, so that a locked file cannot hold up exit.
            self._thread = threading.Thread(target=self._serve, name="memory", daemon=True)
            self._thread.start()
        future: Future[T] = Future()
        self._operations.put((future, operation))
        return asyncio.wrap_future(future)

    def _serve(self) -> None:
        for future, operation in iter(self._operations.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(operation())
                except Exception as error:
                    future.set_exception(error)
        self._close()  # The queued close is cancelled if `aclose` gives up waiting.

    def _close(self) -> None:
        if self._store:
            self._store.close()

    def _open(self, creates: bool) -> "EpisodeStore | None":
        if not self._store:
            with _disk.explained("use", self.path):
                if not (creates or self.path.exists() or self.path.is_symlink()):
                    return None
                _refuse_links(self.path)
            from generalist.archive._memory.store import EpisodeStore

            self._store = EpisodeStore(self.path)
        return self._store


def _refuse_links(path: Path) -> None:
    for each in (path.parent, *(Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal"))):
        if each.is_symlink():
            raise StorageError(
                f"{each} is a symbolic link, which memory does not follow. "
                "Remove it, or put what it points to in its place."
            )
