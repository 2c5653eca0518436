"""Frames on a socket: two lengths, a JSON object, and text that travels without escaping."""

import json
import socket
import struct
from typing import Any

LENGTHS = struct.Struct("!QQ")
LARGEST_CALL = 64 << 20

READY = b"r"
SUCCEEDED = b"s"
FAILED = b"f"
"""What the process that runs scripts says on its control socket.

Three bytes follow `READY`, which are its version of Python.
"""

RUN = b"."
LIST_VARIABLES = b"?"
"""What the agent asks for there. The answer goes to the descriptor that comes with the request."""


def pack(fields: dict[str, Any], text: str = "") -> tuple[bytes, bytes]:
    """The two parts of a frame. They are not joined, since the text may be large."""
    head = json.dumps(fields, ensure_ascii=False, default=_plain).encode(errors="surrogatepass")
    body = text.encode(errors="surrogatepass")
    return LENGTHS.pack(len(head), len(body)) + head, body


def receive(connection: socket.socket) -> tuple[dict[str, Any], str]:
    head, body = LENGTHS.unpack(_exactly(connection, LENGTHS.size))
    fields = json.loads(_exactly(connection, head))
    return fields, _exactly(connection, body).decode(errors="surrogatepass")


def _exactly(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (count := connection.recv_into(rest)):
            raise ConnectionError("The connection closed.")
        rest = rest[count:]
    return data


def _plain(value: object) -> object:
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} is not text, a path or JSON")
