"""Asking the user on the terminal, even while stdin is a pipe."""

import asyncio
import os
import termios
from contextlib import suppress


def find_terminal() -> str | None:
    """The terminal that stdin or stderr is on, unless we are one of its background jobs."""
    for descriptor in filter(os.isatty, (0, 2)):
        with suppress(OSError):  # it is not our controlling terminal, so there is no job control
            if os.tcgetpgrp(descriptor) != os.getpgrp():
                return None
        # After `su`, the device itself belongs to somebody else.
        for path in (os.ttyname(descriptor), "/dev/tty"):
            if os.access(path, os.R_OK | os.W_OK):
                return path
    return None


async def ask(terminal: str, question: str) -> str:
    """Write the question and read one line. Raises `EOFError` if the terminal has gone."""
    try:
        with open(terminal, "r+b", buffering=0, opener=_open_as_guest) as device:  # noqa: ASYNC230
            # What was typed before the question appeared must not answer it.
            termios.tcflush(device, termios.TCIFLUSH)
            unsent = question.encode()
            while unsent:
                unsent = unsent[device.write(unsent) :]
            await _readable(device.fileno())
            line = device.read(1024)
            if not line.endswith(b"\n"):
                device.write(b"\n")
    except (OSError, termios.error) as error:
        raise EOFError from error
    return line.decode(errors="replace")


def _open_as_guest(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOCTTY)


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
