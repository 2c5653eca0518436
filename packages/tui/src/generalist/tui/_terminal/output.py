"""Writing to a terminal that may have stopped reading, as it does when a connection stalls."""

import asyncio
import os
import select
from contextlib import suppress

_MOMENT = 0.01
_MOST_UNSENT = 262_144


class Output:
    """What the terminal does not take at once is sent later. Only a long backlog blocks."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()

    def write(self, text: str) -> None:
        patience = 0 if self._unsent else _MOMENT
        self._unsent += text.encode(errors="replace")
        self._send(None if len(self._unsent) > _MOST_UNSENT else patience)

    def drain(self) -> None:
        self._send(None)

    def _send(self, patience: float | None) -> None:
        # The shell and our children share this flag, so it is set for no longer than it must be.
        try:
            blocking = os.get_blocking(self._descriptor)
            os.set_blocking(self._descriptor, False)
            try:
                while self._unsent and select.select([], [self._descriptor], [], patience)[1]:
                    with suppress(BlockingIOError):
                        del self._unsent[: os.write(self._descriptor, self._unsent)]
            finally:
                os.set_blocking(self._descriptor, blocking)
        except OSError:  # a terminal that has gone is noticed by reading
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._descriptor, self._send, _MOMENT)
        else:
            self._loop.remove_writer(self._descriptor)
