"""What belongs to the whole process: the standard streams, signals and the garbage collector."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_is_guest = ContextVar("is_guest", default=False)


@contextmanager
def leaving_no_trace() -> Iterator[None]:
    """For a command that runs inside another program: put back whatever it changes."""
    with ExitStack() as stack:
        stack.callback(_is_guest.reset, _is_guest.set(True))
        stack.callback(_restore_environment, dict(os.environ))
        with suppress(OSError):  # The directory may have been deleted.
            stack.callback(_restore_directory, os.getcwd())  # noqa: PTH109 (pathlib is slow to import)
        for number in _ENDING_SIGNALS:
            stack.callback(_restore_handler, number, signal.getsignal(number))
        for name in ("stdin", "stdout", "stderr"):
            stream = getattr(sys, name)
            stack.callback(_restore_stream, name, stream, getattr(stream, "errors", None))
        yield


def _restore_directory(path: str) -> None:
    with suppress(OSError):
        os.chdir(path)


def _restore_handler(number: int, handler: Any) -> None:
    if handler is not None and signal.getsignal(number) != handler:
        signal.signal(number, handler)


def _restore_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _restore_stream(name: str, stream: object, errors: str | None) -> None:
    if stream is None:
        getattr(sys, name).close()  # This is the stand-in from `prepare_streams`.
    setattr(sys, name, stream)
    _set_errors(stream, errors)


def prepare_streams() -> None:
    """Make the standard streams usable even if they are closed, or in a narrow encoding."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:  # The caller closed it, as with `>&-`.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
        else:
            _set_errors(stream, "replace")
    if not _is_guest.get():
        for descriptor in (0, 1, 2):
            _reopen_terminal(descriptor)


def controlling_terminal() -> str:
    """The device that /dev/tty stands for. The event loop cannot wait for /dev/tty on macOS."""
    import psutil  # It is slow to import, and seldom needed.

    return psutil.Process().terminal() or "/dev/tty"


def _reopen_terminal(descriptor: int) -> None:
    """If the stream was opened as /dev/tty, as `xargs -o` does, open it by its own name."""
    with suppress(OSError):
        if os.ttyname(descriptor) == "/dev/tty":
            device = os.open(controlling_terminal(), os.O_RDWR | os.O_NOCTTY)
            os.dup2(device, descriptor)
            os.close(device)


def _set_errors(stream: object, errors: str | None) -> None:
    if isinstance(stream, io.TextIOWrapper) and stream.errors != errors:
        with suppress(io.UnsupportedOperation):  # A stream cannot change once it has been read.
            stream.reconfigure(errors=errors)


def drop_unwritable_output() -> None:
    """Discard output that cannot be written, as when the terminal has hung up.

    Python would try it again at exit, complain, and replace our exit status with 120.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def holding_signals() -> Iterator[None]:
    """Keep SIGINT, SIGTERM and SIGHUP waiting until `cancel_on_signals`, or else until the end.

    Two of them would end the process with no tidying up. A `KeyboardInterrupt` in the middle of
    an import can be lost, or come out as another error.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def cancel_on_signals() -> Callable[[], object]:
    """Have SIGINT, SIGTERM and SIGHUP cancel the current task. Returns what they call."""
    import asyncio  # `--version` imports this module, and needs no event loop.

    task = asyncio.current_task()
    assert task
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # `nohup` has us ignore SIGHUP.
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
    return task.cancel


@contextmanager
def without_collecting() -> Iterator[None]:
    """Rest the garbage collector while modules or a conversation load, which leaves no garbage.

    What was made is then frozen, so that later collections skip it. In another program's process
    it is not, because that would keep the program's own garbage for ever.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not _is_guest.get():
            gc.freeze()
        if was_enabled:
            gc.enable()
