"""A response whose body is still to come."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from generalist.core import ProviderError

_LONGEST_SHORT_BODY = 64 * 1024


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read_short(self, seconds: float) -> str:
        """Read a body that should be short and prompt, and make do with its start if it is not."""
        body = bytearray()
        with suppress(TimeoutError, ProviderError):
            async with asyncio.timeout(seconds):
                async for chunk in self.chunks:
                    body += chunk
                    if len(body) > _LONGEST_SHORT_BODY:
                        break
        return body[:_LONGEST_SHORT_BODY].decode("utf-8-sig", errors="replace")
