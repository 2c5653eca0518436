"""Joining the HTTP chunks of one network read, before httpx sees them.

Servers send a chunk for each token, and httpx spends longer on each chunk than all of our parsing
and drawing put together. What is joined here is still parsed and checked by httpx, and anything
unusual passes through untouched.
"""

import re
import ssl
from typing import Any

import httpcore
import httpx

_CHUNKED = re.compile(rb"HTTP/1\.1 200 .*\r\ntransfer-encoding: *chunked\r\n", re.I | re.DOTALL)
_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n")
_START_OF_SIZE = re.compile(rb"[0-9a-fA-F]{0,8}\r?")


class JoiningTransport(httpx.AsyncHTTPTransport):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # httpcore takes a backend, but httpx has no way to hand it one.
        self._pool._network_backend = _Backend()


class Joiner:
    """Rewrites one response, in whatever pieces it comes."""

    def __init__(self) -> None:
        self._head: bytes | None = b""
        self._joining = False
        self._held = b""
        self._left_of_chunk = 0

    def feed(self, data: bytes) -> bytes:
        if self._head is None:
            return self._join(data) if self._joining else data
        head, blank, body = (self._head + data).partition(b"\r\n\r\n")
        self._head = None if blank else head
        self._joining = bool(blank and _CHUNKED.match(head + b"\r\n"))
        return data[: len(data) - len(body)] + self._join(body) if self._joining else data

    def _join(self, data: bytes) -> bytes:
        data = self._held + data
        self._held = b""
        start = at = min(self._left_of_chunk, len(data))
        self._left_of_chunk -= at
        whole: list[bytes] = []
        end = 0
        while (size := _SIZE.match(data, at)) and (length := int(size[1], 16)):
            end = size.end() + length + 2
            if data[end - 2 : end] != b"\r\n":
                break
            whole.append(data[size.end() : end - 2])
            at = end
        rest = data[at:]
        if end > len(data):
            self._left_of_chunk = end - len(data)
        elif _START_OF_SIZE.fullmatch(rest):
            self._held = rest
            rest = b""
        else:
            self._joining = False
        joined = b"".join(whole)
        return data[:start] + (b"%x\r\n%b\r\n" % (len(joined), joined) if whole else b"") + rest


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: httpcore.AsyncNetworkStream) -> None:
        self._stream = stream
        self._joiner = Joiner()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        while data := await self._stream.read(max_bytes, timeout):
            if joined := self._joiner.feed(data):
                return joined
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._joiner = Joiner()  # what is read next begins a response
        await self._stream.write(buffer, timeout)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        return _Stream(await self._stream.start_tls(ssl_context, server_hostname, timeout))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class _Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore.AsyncNetworkStream:
        return _Stream(await httpcore.AnyIOBackend().connect_tcp(*arguments, **options))
