"""The one way out for the browser's pages.

Playwright's routes see neither redirects nor every worker, and would leave Chromium to look a name
up a second time. A SOCKS proxy sees every connection, and chooses its address.
"""

import asyncio
import base64
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Self
from urllib.parse import unquote, urlsplit

from generalist.core import ToolError
from generalist.host.net import is_loopback, proxy_for
from generalist.tools._remote.web.guard import AddressGuard, UnknownHost

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECT_BY_NAME = b"\x05\x01\x00\x03"  # Chromium sends even an address as a name.
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_REFUSED = b"\x05\x02\x00\x01" + bytes(6)
_GREETING_SECONDS = 10

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_CONNECT_SECONDS = 10


class GuardingProxy:
    """A SOCKS5 server on loopback that connects only to addresses which its guard passes.

    It runs while it is entered, at `url`. `report` is told why each connection was not made.
    """

    def __init__(self, guard: AddressGuard) -> None:
        self.report: Callable[[str], None] = lambda _: None
        self._guard = guard
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            host, port = await asyncio.wait_for(_destination(reader, writer), _GREETING_SECONDS)
            try:
                far_reader, far_writer = await _connect(self._guard, host, port)
            except ToolError as error:
                self.report(str(error))
                writer.write(_REFUSED)
                return
            with closing(far_writer):
                writer.write(_GRANTED)
                await asyncio.gather(_relay(reader, far_writer), _relay(far_reader, writer))


async def _destination(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[str, int]:
    """Take part in the SOCKS5 greeting, and return the host and port that it asks for."""
    _version, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_AUTHENTICATION)
    if await reader.readexactly(4) != _CONNECT_BY_NAME:
        raise ConnectionError
    (length,) = await reader.readexactly(1)
    host = await reader.readexactly(length)
    return host.decode(errors="replace"), int.from_bytes(await reader.readexactly(2))


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()


async def _connect(guard: AddressGuard, host: str, port: int) -> _Streams:
    """Connect to a checked address, directly or through the user's own proxy.

    Raises `ToolError` if the host is refused or does not answer.
    """
    scheme = "http" if port == 80 else "https"
    proxy = await asyncio.to_thread(proxy_for, scheme, host, port)
    try:
        addresses = await guard.check(host, port)
    except UnknownHost:
        if not (proxy and guard.allows_by_name(host, port)):
            raise
        addresses = []
    if proxy and not any(map(is_loopback, addresses)):
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            tunnel = _tunnel(proxy, addresses[0] if addresses else host, port)
            return await asyncio.wait_for(tunnel, _CONNECT_SECONDS)
        raise ToolError(
            f"The proxy made no tunnel to {host}, port {port}. "
            "The user should check that HTTPS_PROXY and HTTP_PROXY name an http:// proxy."
        )
    for address in addresses:
        with suppress(OSError):
            opening = asyncio.open_connection(address, port, flags=socket.AI_NUMERICHOST)
            return await asyncio.wait_for(opening, _CONNECT_SECONDS)
    raise ToolError(f"Nothing answered at {host}, port {port}.")


async def _tunnel(proxy: str, host: str, port: int) -> _Streams:
    """Ask an HTTP proxy for a tunnel to the host."""
    url = urlsplit(proxy)
    if url.scheme != "http":
        raise ValueError(url.scheme)
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}"]
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
    with ExitStack() as on_failure:
        on_failure.callback(writer.close)
        writer.write("\r\n".join([*lines, "", ""]).encode())
        reply = await reader.readuntil(b"\r\n\r\n")
        status = reply.partition(b" ")[2]
        if not status.startswith(b"2"):
            raise ConnectionError
        on_failure.pop_all()
    return reader, writer
