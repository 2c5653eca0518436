"""Requests and responses on one kept-alive connection. h11 writes and parses the HTTP."""

import asyncio
import time
from collections.abc import AsyncGenerator

import h11

from generalist.host.tunnels import Streams
from generalist.providers._http.joining import ChunkJoiner

_MOST_BYTES_A_READ = 256 * 1024
_LONGEST_HEAD = 100 * 1024
_IDLE_SECONDS = 60


class Silence(Exception):
    """The server sent nothing for as long as it was given."""


class Connection:
    """Its methods raise `Silence`, `OSError` and `h11.ProtocolError`."""

    def __init__(self, streams: Streams) -> None:
        self._reader = streams[0]
        self._writer = streams[1]
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LONGEST_HEAD)
        self._joiner = ChunkJoiner()
        self._last_read = time.monotonic()

    @property
    def is_reusable(self) -> bool:
        """Whether its last response was read to the end, and the server seems to be still there."""
        return (
            self._http.our_state is self._http.their_state is h11.DONE
            and not (self._reader.at_eof() or self._writer.is_closing())
            and time.monotonic() - self._last_read < _IDLE_SECONDS
        )

    async def ask(self, request: h11.Request, body: bytes, silence: float) -> h11.Response:
        """It reads while it writes, since a server may refuse a request before its end."""
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        self._joiner = ChunkJoiner()
        events = (request, h11.Data(body), h11.EndOfMessage())
        self._writer.write(b"".join(self._http.send(event) or b"" for event in events))
        while not isinstance(event := await self._next_event(silence), h11.Response):
            pass  # A response such as "103 Early Hints" comes before the real one.
        return event

    async def body(self, silence: float) -> AsyncGenerator[bytes, None]:
        while isinstance(event := await self._next_event(silence), h11.Data):
            yield bytes(event.data)

    def close(self) -> None:
        """A polite close of TLS would wait for the server, which may have stopped answering."""
        self._writer.transport.abort()

    async def _next_event(self, silence: float) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            received = await self._read(silence)
            if not received and self._http.their_state is h11.SEND_RESPONSE:
                raise ConnectionError("the server closed the connection without a response")
            if not received:
                self._http.receive_data(b"")
            elif joined := self._joiner.feed(received):
                self._http.receive_data(joined)
        return event

    async def _read(self, silence: float) -> bytes:
        try:
            async with asyncio.timeout(silence):
                received = await self._reader.read(_MOST_BYTES_A_READ)
        except TimeoutError:
            raise Silence from None
        self._last_read = time.monotonic()
        return received
