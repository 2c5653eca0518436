"""The one way out for the browser's pages.

Playwright's routes see neither redirects nor every worker, and would leave Chromium to look a name
up a second time. A SOCKS proxy sees every connection, and chooses its address.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Self

from generalist.core import ToolError
from generalist.tools._remote.browser.upstream import connect
from generalist.tools._remote.web.guard import AddressGuard

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECT_BY_NAME = b"\x05\x01\x00\x03"  # Chromium sends even an address as a name.
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_REFUSED = b"\x05\x02\x00\x01" + bytes(6)
_GREETING_SECONDS = 10


class GuardingProxy:
    """A SOCKS5 server on loopback. `report` is told why each connection was not made."""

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
                far_reader, far_writer = await connect(self._guard, host, port)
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
