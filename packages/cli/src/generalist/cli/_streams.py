"""Standard streams that may be closed, hung up or in a narrow encoding."""

import io
import os
import sys


def drop_unwritable_output() -> None:
    """Python would try it again at exit, complain, and replace our exit status with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller, as with `>&-`
            setattr(
                sys,
                name,
                os.fdopen(os.open(os.devnull, os.O_RDWR), "r" if name == "stdin" else "w"),
            )
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
