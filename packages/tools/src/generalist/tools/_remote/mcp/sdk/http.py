"""The HTTP transports."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from generalist.tools._remote.mcp.entry import Entry
from generalist.tools._remote.mcp.errors import MOST_MESSAGE_BYTES, TOO_LARGE
from generalist.tools._remote.mcp.sdk.oauth import authorisation


@asynccontextmanager
async def http_transport(
    entry: Entry,
    profile: Path,
    answered: Callable[[httpx2.Response], None],
    lost: Callable[[str], None],
) -> AsyncIterator[tuple[Any, Any]]:
    """`answered` sees the head of each reply to a message, whose status the SDK does not report."""

    async def inspect(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            answered(response)
            # Many servers answer 400 for a session that they have lost. It should be 404.
            if response.status_code == 400 and MCP_SESSION_ID in response.request.headers:
                response.status_code = 404
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        if "text/event-stream" not in response.headers.get("content-type", "").lower():
            response.stream = _Bounded(response.stream)
        elif entry.legacy_sse and response.request.method == "GET":
            response.stream = _Lifeline(response.stream, lost)

    new_client = partial(httpx2.AsyncClient, trust_env=not _is_loopback(entry.url))
    client = await asyncio.to_thread(  # It reads the system's certificates.
        new_client,
        auth=authorisation(entry, profile, new_client),
        headers={"Accept-Encoding": "identity", **entry.headers},
        timeout=httpx2.Timeout(30, read=None),
        event_hooks={"response": [inspect]},
    )
    if entry.legacy_sse:
        async with sse_client(
            entry.url,
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
            max_sse_event_size=MOST_MESSAGE_BYTES,
        ) as streams:
            yield streams
        return
    transport = streamable_http_client(
        entry.url,
        http_client=client,
        max_sse_event_size=MOST_MESSAGE_BYTES,
        keep_open_on_network_error=True,
    )
    async with client, transport as streams:
        yield streams


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MOST_MESSAGE_BYTES:
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


class _Lifeline(httpx2.AsyncByteStream):
    """The one stream that carries all replies in the old transport. The session ends with it."""

    def __init__(self, body: httpx2.AsyncByteStream, lost: Callable[[str], None]) -> None:
        self._body = body
        self._lost = lost

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    async def aclose(self) -> None:
        self._lost("It closed the connection.")
        await self._body.aclose()
