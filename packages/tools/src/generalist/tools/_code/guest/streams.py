"""A script's standard streams."""

import io
import os
import sys
import threading
from contextlib import suppress

from .client import any_left_over, is_left_over

_EAGER_WRITES = 2_000


class _Guarded(io.TextIOWrapper):
    """Drops what an earlier script's threads print, which could drown this script's output."""

    def write(self, text: str) -> int:
        return len(text) if is_left_over() else super().write(text)


def attach_streams(output: int) -> None:
    """Make all three anew, whatever a script did to them, printing to the descriptor `output`."""
    _point_at(output)
    nothing = os.open(os.devnull, os.O_RDONLY)
    if nothing != 0:
        os.dup2(nothing, 0)
        os.close(nothing)
    os.set_inheritable(0, True)
    # The guard slows printing down, so it is used only when there is a need.
    kind = _Guarded if any_left_over() else io.TextIOWrapper
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        is_output = name != "stdin"
        raw = os.fdopen(descriptor, "wb" if is_output else "rb", closefd=False)
        stream = kind(raw, "utf-8", "backslashreplace", line_buffering=True)
        if is_output:
            _flush_first_writes(stream)
        vars(sys).update({name: stream, f"__{name}__": stream})


def detach_streams() -> None:
    """Let go of the script's output. What is printed between scripts goes nowhere."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    # New streams, so that a thread left running is guarded before the next output is attached.
    attach_streams(nowhere)
    os.close(nowhere)


def _flush_first_writes(stream: io.TextIOWrapper) -> None:
    """Pass on unfinished lines too, which a script that is killed would otherwise lose.

    That is slow, so it stops after a while. Threads and forks keep to whole lines, or they would
    print into each other's.
    """
    write = stream.write
    owner = (os.getpid(), threading.get_ident())
    count = 0

    def write_and_flush(text: str) -> int:
        nonlocal count
        count += 1
        length = write(text)
        if count > _EAGER_WRITES:
            vars(stream).pop("write", None)
        elif owner == (os.getpid(), threading.get_ident()):
            stream.flush()
        return length

    vars(stream)["write"] = write_and_flush


def _point_at(output: int) -> None:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        with suppress(Exception):
            getattr(sys, name).flush()
    os.dup2(output, 1)
    os.dup2(output, 2)
