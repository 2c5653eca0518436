"""Lines from a pipe, a file or a terminal, read without blocking the event loop."""

import asyncio
import codecs
import os
import select
import termios
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from generalist.core import CommandError
from generalist.core._internal import decode

_LONGEST_LINE = 16_000_000
_CHUNK = 65_536
_PASTE_GAP = 0.025
_LOCAL_MODES = 3


async def piped_lines() -> AsyncIterator[str]:
    """Raises `CommandError` for input that is not lines of text."""
    line = bytearray()
    async for chunk in _without_utf16(_chunks()):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield _text(bytes(line + end))
            line.clear()
        line += rest
        if len(line) > _LONGEST_LINE:
            raise CommandError("A line of input is over 16 MB. Name a file with @path instead.")
    if line:
        yield _text(bytes(line))


async def typed_text() -> str | None:
    """A line, or all the lines of a paste. `None` is the end of input."""
    data = bytearray(await _read())
    while data and await _has_more() and (more := await _read()):
        data += more
    return data.decode(errors="replace").removesuffix("\n") if data else None


@contextmanager
def without_echo() -> Iterator[None]:
    """Have the terminal show nothing of what is typed but the end of the line."""
    usual = termios.tcgetattr(0)
    quiet = termios.tcgetattr(0)
    quiet[_LOCAL_MODES] = quiet[_LOCAL_MODES] & ~termios.ECHO | termios.ECHONL
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(0, termios.TCSAFLUSH, usual)  # half a secret is dropped too


async def _has_more() -> bool:
    await asyncio.sleep(0 if select.select([0], [], [], 0)[0] else _PASTE_GAP)
    return bool(select.select([0], [], [], 0)[0])


def _text(line: bytes) -> str:
    text = decode(line.removesuffix(b"\r"))
    if text is None:
        raise CommandError("The input is binary. Give one prompt or command on each line.")
    return text


async def _without_utf16(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """PowerShell writes UTF-16, which cannot be split into lines before it is decoded."""
    first = await anext(chunks, b"")
    wide = first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16")("replace")
    chunk = first
    while chunk:
        yield decoder.decode(chunk).encode() if wide else chunk
        chunk = await anext(chunks, b"")


async def _chunks() -> AsyncIterator[bytes]:
    while chunk := await _read():
        yield chunk


async def _read() -> bytes:
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    try:
        loop.add_reader(0, readable.set)
    except OSError:  # a file cannot be waited on, and never needs to be
        return await asyncio.to_thread(_read_now)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(0)
    return _read_now()


def _read_now() -> bytes:
    try:
        return os.read(0, _CHUNK)
    except OSError:  # closed, or a terminal that has hung up
        return b""
