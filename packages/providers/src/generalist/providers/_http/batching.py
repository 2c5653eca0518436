"""Handling a stream by the network read, and not by the HTTP chunk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable

_MOST_CHUNKS = 128


async def batched(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    """Join the chunks that have already arrived. Nothing waits for more to come.

    Servers send a chunk for each token, and each would otherwise cross every layer alone.
    """
    batch: list[bytes] = []
    arrived, taken = asyncio.Event(), asyncio.Event()

    async def read() -> None:
        async for chunk in chunks:
            batch.append(chunk)
            if len(batch) == 1:
                arrived.set()
            elif len(batch) == _MOST_CHUNKS:
                taken.clear()
                await taken.wait()

    reading = asyncio.create_task(read())
    reading.add_done_callback(lambda _: arrived.set())
    try:
        while batch or not reading.done():
            await arrived.wait()
            arrived.clear()
            data = b"".join(batch)
            batch.clear()
            taken.set()
            if data:
                yield data
        reading.result()
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
