"""Stdin and stdout, as the SDK wants them."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from generalist.core import ConfigError
from generalist.gateway._stdio import private_stdio


@asynccontextmanager
async def private_streams() -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()

    def feed(descriptor: int) -> None:
        # A thread, because the event loop cannot watch a file or /dev/null.
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):
                while data := os.read(descriptor, 1 << 16):
                    loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    with private_stdio() as (incoming, outgoing), os.fdopen(os.dup(outgoing), "wb") as pipe:
        try:
            transport, protocol = await loop.connect_write_pipe(
                lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
            )
        except ValueError:
            raise ConfigError("Output goes to a file. Have an editor start this command.") from None
        threading.Thread(target=feed, args=[incoming], daemon=True).start()
        try:
            yield asyncio.StreamWriter(transport, protocol, None, loop), reader
        finally:
            transport.close()
            os.set_blocking(outgoing, True)
