"""Reading a child's output without waiting for its background jobs."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator

# No pipe holds more than this, so one read empties it.
_CAPACITY = 1 << 20


class Pipe:
    """Carries a child's output to the event loop. Give it `inlet`, and iterate over `chunks`.

    A background job may hold the pipe open for ever, so reading ends when `finish` is called and
    not at the end of the file. A slow reader slows the child down, which keeps memory bounded.
    """

    def __init__(self) -> None:
        self._outlet, self.inlet = os.pipe()
        os.set_blocking(self._outlet, False)
        self._wake = asyncio.Event()
        self._finished = False

    def finish(self) -> None:
        """End `chunks` after what has been written so far."""
        os.close(self.inlet)
        self._finished = True
        self._wake.set()

    async def chunks(self) -> AsyncIterator[bytes]:
        loop = asyncio.get_running_loop()
        while not self._finished:
            loop.add_reader(self._outlet, self._wake.set)
            try:
                await self._wake.wait()
            finally:
                loop.remove_reader(self._outlet)
            self._wake.clear()
            yield self._read() or b""
        yield self._read() or b""

    def close(self) -> None:
        if self._read() == b"":
            os.close(self._outlet)
        else:
            threading.Thread(target=self._discard, daemon=True).start()

    def _read(self) -> bytes | None:
        try:
            return os.read(self._outlet, _CAPACITY)
        except BlockingIOError:
            return None

    def _discard(self) -> None:
        """A background job still has the pipe, and closing our end would kill it with SIGPIPE."""
        os.set_blocking(self._outlet, True)
        while self._read():
            time.sleep(0.01)
        os.close(self._outlet)
