"""Stdin and stdout, as the SDK wants them.

The SDK's own streams cannot be cancelled, so SIGTERM would wait for the client's next line.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio

from generalist.gateway._stdio import private_stdio


class _Stream(anyio.AsyncFile[str]):
    async def readline(self) -> str:
        return await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)

    async def write(self, b: Any) -> int:
        await anyio.to_thread.run_sync(self._send, b.encode(), abandon_on_cancel=True)
        return len(b)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        with suppress(ConnectionError):  # The client has gone, so our input is about to end.
            while rest:
                rest = rest[os.write(self.wrapped.fileno(), rest) :]


@contextmanager
def private_streams() -> Iterator[tuple[anyio.AsyncFile[str], anyio.AsyncFile[str]]]:
    with private_stdio() as (incoming, outgoing):
        yield (
            _Stream(os.fdopen(incoming, encoding="utf-8-sig", errors="replace", closefd=False)),
            _Stream(os.fdopen(outgoing, "w", closefd=False)),
        )
