"""The terminal that line mode runs in: what it can draw, how large it is, and its SIGINT."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from generalist.render import ANSI, MONO, Theme

_REWRAPPING = ("tmux", "screen", "alacritty", "foot", "wezterm", "xterm-kitty", "xterm-ghostty")


def can_redraw() -> bool:
    """Whether stdout takes escape sequences."""
    return os.isatty(1) and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


def rewraps() -> bool:
    """Whether the terminal is known to wrap old rows when it narrows. xterm cuts them instead."""
    name = os.environ.get("TERM", "")
    return name.startswith(_REWRAPPING) or any(map(os.environ.get, ("TERM_PROGRAM", "VTE_VERSION")))


def theme() -> Theme:
    return MONO if os.environ.get("NO_COLOR") else ANSI


def size() -> os.terminal_size:
    with suppress(OSError):
        if all(found := os.get_terminal_size(1)):  # a serial line reports zeros
            return found
    return os.terminal_size((80, 24))


@contextmanager
def on_sigint(handle: Callable[[], object]) -> Iterator[None]:
    """Call `handle` on the event loop for each SIGINT, and put the old handler back afterwards."""
    loop = asyncio.get_running_loop()
    before = signal.getsignal(signal.SIGINT)
    if before is signal.SIG_IGN:  # a background job of a script
        yield
        return
    loop.add_signal_handler(signal.SIGINT, handle)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, before)
