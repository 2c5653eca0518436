"""Reads a body up to the limit. httpx would inflate each chunk whole, however large it grew."""

import zlib
from collections.abc import AsyncIterable

from generalist.core import ToolError
from generalist.tools._remote.web.labels import quoted
from generalist.tools._remote.web.response import MOST_BYTES

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def read_body(chunks: AsyncIterable[bytes], encoding: str) -> tuple[bytes, bool]:
    """The body, and whether some of it is missing."""
    encoding = encoding.strip().lower()
    inflater = _Inflater() if encoding in ("gzip", "x-gzip", "deflate") else None
    body = bytearray()
    async for chunk in chunks:
        if not inflater and encoding not in ("", "identity", "none", "utf-8"):
            raise ToolError(
                f"The reply is compressed as {quoted(encoding)}. Only gzip and deflate are read: "
                "leave out any Accept-Encoding header."
            )
        room = MOST_BYTES + 1 - len(body)
        body += inflater.feed(chunk, room) if inflater else chunk
        if len(body) > MOST_BYTES:
            del body[MOST_BYTES:]
            return bytes(body), True
    return bytes(body), bool(inflater and inflater.unfinished)


class _Inflater:
    def __init__(self) -> None:
        self._stream: zlib._Decompress | None = None
        self._pending = b""
        self._started = False

    @property
    def unfinished(self) -> bool:
        return self._stream is not None

    def feed(self, chunk: bytes, room: int) -> bytes:
        """No more than `room` bytes are ever made. A gzip body may have several members."""
        made = bytearray()
        self._pending += chunk
        while self._pending and len(made) < room and (stream := self._stream or self._open()):
            try:
                made += stream.decompress(self._pending, room - len(made))
            except zlib.error:
                raise ToolError("The reply's compressed data is damaged. Try again.") from None
            self._pending = stream.unused_data
            self._stream = None if stream.eof else stream
        return bytes(made)

    def _open(self) -> "zlib._Decompress | None":
        head = self._pending[:2]
        if len(head) < 2:
            return None
        if self._started and head != b"\x1f\x8b":  # Padding after the end.
            self._pending = b""
            return None
        self._started = True
        # Some servers send "deflate" with no zlib header.
        wrapped = head == b"\x1f\x8b" or (head[0] & 15 == 8 and int.from_bytes(head) % 31 == 0)
        return zlib.decompressobj(_GZIP_OR_ZLIB if wrapped else -zlib.MAX_WBITS)
