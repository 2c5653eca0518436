"""The one thread that touches MLX, whose streams and lazy arrays belong to their thread."""

import asyncio
import ctypes
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeVar

_Item = TypeVar("_Item")
_QOS_CLASS_USER_INITIATED = 0x19
_LONGEST_GOODBYE = 10.0
_FINISHED = object()


class _Abandoned(BaseException):
    """Nobody is listening any more. No library may take this for a failure of its own."""


class Worker:
    """Runs jobs one after another, and sleeps between them."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        # As a daemon, it cannot keep the program alive while it waits on a stalled download.
        self._thread = threading.Thread(target=self._serve, name="inference", daemon=True)
        self._thread.start()

    async def stream(
        self, job: Callable[[Callable[[_Item], None]], object]
    ) -> AsyncGenerator[_Item, None]:
        """Yield what `job` sends. Once this is closed, the job ends at its next `send`."""
        loop = asyncio.get_running_loop()
        abandoned = threading.Event()
        sent: asyncio.Queue[object] = asyncio.Queue()

        def send(item: object) -> None:
            if abandoned.is_set():
                raise _Abandoned
            try:
                loop.call_soon_threadsafe(sent.put_nowait, item)
            except RuntimeError:  # the loop has closed
                raise _Abandoned from None

        def run() -> None:
            with suppress(_Abandoned):
                try:
                    if not abandoned.is_set():
                        job(send)
                    send(_FINISHED)
                except Exception as error:
                    send(error)

        self._jobs.put(run)
        try:
            while (item := await sent.get()) is not _FINISHED:
                if isinstance(item, Exception):
                    raise item
                yield item  # type: ignore[misc]
        finally:
            abandoned.set()

    async def finish(self, last_job: Callable[[], None]) -> None:
        self._jobs.put(last_job)
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join, _LONGEST_GOODBYE)

    def _serve(self) -> None:
        if sys.platform == "darwin":
            # Otherwise macOS may move this thread to an efficiency core.
            ctypes.CDLL(None).pthread_set_qos_class_self_np(_QOS_CLASS_USER_INITIATED, 0)
        while job := self._jobs.get():
            job()
