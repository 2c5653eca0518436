"""Joining the HTTP chunks of one network read into one chunk, before they are parsed.

Servers send a chunk for each token, and the HTTP parser spends longer on each chunk than all the
rest of this package does. Joining gains nothing while tokens come one at a time. It halves the CPU
time when they come in bursts, as they do from a proxy or whenever this process falls behind. The
result is still parsed and checked as HTTP, and anything unusual passes through untouched.
"""

import re
import ssl
from typing import Any

import httpcore2

from generalist.core._internal import lazy_regex

_CHUNKED = lazy_regex(rb"HTTP/1\.1 200 .*\r\ntransfer-encoding: *chunked\r\n", re.I | re.DOTALL)
_SIZE = lazy_regex(rb"([0-9a-fA-F]{1,8})\r\n")
_START_OF_SIZE = lazy_regex(rb"[0-9a-fA-F]{0,8}\r?")


class ChunkJoiner:
    """Rewrites one response, in whatever pieces it comes."""

    def __init__(self) -> None:
        self._head: bytes | None = b""
        """The status line and headers so far, or `None` once they have ended."""
        self._joining = False
        self._held = b""
        """The start of a chunk's size line, whose end is still to come."""
        self._left_of_chunk = 0
        """How much of an unfinished chunk is still to come. It passes through as it is."""

    def feed(self, data: bytes) -> bytes:
        if self._head is None:
            return self._join(data) if self._joining else data
        head, blank, body = (self._head + data).partition(b"\r\n\r\n")
        if not blank:
            self._head = head
            return data
        self._head = None
        self._joining = bool(_CHUNKED.match(head + b"\r\n"))
        if not self._joining:
            return data
        return data[: len(data) - len(body)] + self._join(body)

    def _join(self, data: bytes) -> bytes:
        data = self._held + data
        self._held = b""
        at = min(self._left_of_chunk, len(data))
        self._left_of_chunk -= at
        end_of_earlier_chunk = data[:at]
        payloads: list[bytes] = []
        end = 0
        while size := _SIZE.match(data, at):
            length = int(size[1], 16)
            if length == 0:
                break  # This chunk ends the body.
            end = size.end() + length + 2
            if data[end - 2 : end] != b"\r\n":
                break  # This chunk is unfinished or malformed.
            payloads.append(data[size.end() : end - 2])
            at = end
        rest = data[at:]
        if end > len(data):
            self._left_of_chunk = end - len(data)
        elif _START_OF_SIZE.fullmatch(rest):
            self._held = rest
            rest = b""
        else:
            self._joining = False
        joined = b"".join(payloads)
        chunk = b"%x\r\n%b\r\n" % (len(joined), joined) if joined else b""
        return end_of_earlier_chunk + chunk + rest


class _JoiningStream(httpcore2.AsyncNetworkStream):
    def __init__(self, stream: httpcore2.AsyncNetworkStream) -> None:
        self._stream = stream
        self._joiner = ChunkJoiner()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while data := await self._stream.read(max_bytes, timeout):
            if joined := self._joiner.feed(data):
                return joined
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._joiner = ChunkJoiner()  # what is read next begins a response
        await self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        return _JoiningStream(await self._stream.start_tls(ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class JoiningBackend(httpcore2.AsyncNetworkBackend):
    """A network backend for httpcore, whose connections join the chunks that they read."""

    async def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore2.AsyncNetworkStream:
        return _JoiningStream(await httpcore2.AnyIOBackend().connect_tcp(*arguments, **options))
