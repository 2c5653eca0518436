"""Standard streams that may be closed, hung up or in a narrow encoding."""

import asyncio
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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


def cancel_on_signals() -> Callable[[], object]:
    """Have SIGINT, SIGTERM and SIGHUP cancel the current task. Returns what they call."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under `nohup`
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return task.cancel


@contextmanager
def without_collecting() -> Iterator[None]:
    """For loading modules or a conversation, which makes many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
