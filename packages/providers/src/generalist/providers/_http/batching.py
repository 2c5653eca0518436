"""Handling a stream by the network read, and not by the HTTP chunk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

_MOST_CHUNKS = 256


async def batched(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Join the chunks that have already arrived. Nothing waits for more to come.

    Servers send a chunk for each token, and each would otherwise cross every layer alone.
    """
    arrived: asyncio.Queue[bytes | Exception | None] = asyncio.Queue(_MOST_CHUNKS)

    async def read() -> None:
        try:
            async for chunk in chunks:
                await arrived.put(chunk)
        except Exception as error:
            await arrived.put(error)
        else:
            await arrived.put(None)

    reading = asyncio.create_task(read())
    try:
        while True:
            batch = [await arrived.get(), *(arrived.get_nowait() for _ in range(arrived.qsize()))]
            if data := b"".join(item for item in batch if isinstance(item, bytes)):
                yield data
            if isinstance(batch[-1], Exception):
                raise batch[-1]
            if batch[-1] is None:
                return
    finally:
        reading.cancel()
        await asyncio.wait([reading])
