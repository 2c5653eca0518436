"""The terminal that line mode runs in: what it can draw, its modes, and its SIGINT."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from generalist.render import ANSI, MONO, Theme

# Bracketed paste, and xterm's modifyOtherKeys, which tells Shift+Enter from Enter.
MODES_ON = "\x1b[?2004h\x1b[>4;1m\x1b[0m"
MODES_OFF = "\x1b[?2004l\x1b[>4m\x1b[0m"
# With a plain erase from the top left corner, tmux would first copy the screen into its scrollback.
ERASE_DOWN = "\r\x1b[K\x1b[C\x1b[J\r"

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


@contextmanager
def on_sigint(handle: Callable[[], object]) -> Iterator[None]:
    """Call `handle` on the event loop for each SIGINT, and put the old handler back afterwards."""
    import asyncio  # The early prompt imports this module, and must not wait for asyncio.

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
