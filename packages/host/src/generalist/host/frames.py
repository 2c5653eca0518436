"""How we and our child programs talk over a socket.

A frame is two lengths, a JSON object (its fields), and bytes that travel as they are (its body).
Lone surrogates in the fields survive, since they stand for bytes of names and files.

The process that runs scripts loads this file by its path, in whichever Python the user chose.
So it must import only the standard library, and little of that.
"""

import json
import socket
import struct
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

_LENGTHS = struct.Struct("!QQ")


class FrameTooLarge(ValueError):
    """The other side announced more than the receiver allows. None of it has been read."""


def pack(
    fields: Mapping[str, Any], body: bytes = b"", *, default: Callable[[Any], Any] | None = None
) -> tuple[bytes, bytes]:
    """The two parts to send, in order. They are not joined, since the body may be large.

    `default` is as in `json.dumps`.
    """
    head = json.dumps(fields, ensure_ascii=False, default=default).encode(errors="surrogatepass")
    return _LENGTHS.pack(len(head), len(body)) + head, body


def send(
    connection: socket.socket,
    fields: Mapping[str, Any],
    body: bytes = b"",
    *,
    while_waiting: Callable[[], None] | None = None,
) -> None:
    """Send one frame. `while_waiting` is as in `receive`."""
    for part in pack(fields, body):
        _transfer(connection.send, memoryview(part), while_waiting)


def receive(
    connection: socket.socket,
    most_bytes: int | None = None,
    *,
    while_waiting: Callable[[], None] | None = None,
) -> tuple[dict[str, Any], bytearray]:
    """The fields and body of the next frame.

    Raises `ConnectionError` if the other side has closed, and `ValueError` if it sends anything
    but a frame of at most `most_bytes`. To be able to give up, set a short timeout on the socket
    and pass `while_waiting`. It is called before each attempt, and may raise.
    """

    def read(size: int) -> bytearray:
        data = bytearray(size)
        _transfer(connection.recv_into, memoryview(data), while_waiting)
        return data

    head_size, body_size = _sizes(read(_LENGTHS.size), most_bytes)
    return _fields(read(head_size)), read(body_size)


async def receive_async(
    read_exactly: Callable[[int], Awaitable[bytes | bytearray]], most_bytes: int | None = None
) -> tuple[dict[str, Any], bytes | bytearray]:
    """As `receive`, through a function such as `asyncio.StreamReader.readexactly`."""
    head_size, body_size = _sizes(await read_exactly(_LENGTHS.size), most_bytes)
    return _fields(await read_exactly(head_size)), await read_exactly(body_size)


def _transfer(
    move: Callable[[memoryview], int], rest: memoryview, while_waiting: Callable[[], None] | None
) -> None:
    while rest:
        if while_waiting:
            while_waiting()
        try:
            count = move(rest)
        except TimeoutError:
            if while_waiting:
                continue
            raise
        if not count:
            raise ConnectionError("The connection closed.")
        rest = rest[count:]


def _sizes(lengths: bytes | bytearray, most_bytes: int | None) -> tuple[int, int]:
    head_size, body_size = _LENGTHS.unpack(lengths)
    if most_bytes is not None and head_size + body_size > most_bytes:
        raise FrameTooLarge(f"A frame may have at most {most_bytes:,} bytes.")
    return head_size, body_size


def _fields(head: bytes | bytearray) -> dict[str, Any]:
    try:
        fields = json.loads(head.decode(errors="surrogatepass"))
    except RecursionError:
        raise ValueError("A frame's fields are nested too deeply.") from None
    if not isinstance(fields, dict):
        raise ValueError("A frame's fields must be a JSON object.")
    return fields
