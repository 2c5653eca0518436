"""Keeping stdin and stdout for a protocol alone."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def private_stdio() -> Iterator[tuple[int, int]]:
    """The real stdin and stdout. Everything else reads nothing, and prints to stderr."""
    # These are never closed, because an abandoned thread may still be using them.
    incoming = os.dup(0)
    outgoing = os.dup(1)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield incoming, outgoing
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(incoming, 0)
        os.dup2(outgoing, 1)
