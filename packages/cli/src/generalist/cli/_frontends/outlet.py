"""Writing to stdout and stderr from a thread, so that a slow reader cannot stall the loop."""

import asyncio
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO


class Outlet:
    """Keeps writes to both streams in order. `on_failure` is told if stdout stops taking them."""

    def __init__(self) -> None:
        self.failure: OSError | None = None
        self.on_failure: Callable[[], object] = lambda: None
        self._loop = asyncio.get_running_loop()
        self._steps: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def write(self, stream: TextIO, text: str) -> None:
        descriptor = stream.fileno()
        data = text.encode(stream.encoding, "replace")
        self._steps.put(lambda: self._write(descriptor, data))

    async def drain(self) -> None:
        written = asyncio.Event()
        self._steps.put(lambda: self._notify(written.set))
        await written.wait()

    def close(self) -> None:
        """Let the thread end, once it has written what it has."""
        self._steps.put(None)

    def _serve(self) -> None:
        while step := self._steps.get():
            step()

    def _write(self, descriptor: int, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError as error:
            if descriptor == 1 and not self.failure:
                self.failure = error
                self._notify(self.on_failure)

    def _notify(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)
