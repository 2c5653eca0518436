"""A Textual driver that works on the event loop.

Textual's own polls from a thread ten times a second, stops at a byte that is not UTF-8, spells out
a long commit of an input method, and cannot tell an unmarked paste from typing.
"""

import asyncio
import codecs
import os
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from textual import events
from textual.app import App
from textual.driver import Driver
from textual.geometry import Size

from generalist.tui._terminal.decoder import Decoder
from generalist.tui._terminal.output import Output

_IN = 0
_OUT = 1
_CHUNK = 65_536
_MOUSE_ON = "\x1b[?1000h\x1b[?1002h\x1b[?1006h"
_MOUSE_OFF = "\x1b[?1006l\x1b[?1002l\x1b[?1000l"
# The other screen, no cursor, no wrapping, marked pastes, and Kitty's unambiguous keys.
_ENTER = f"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h\x1b[>1u{_MOUSE_ON}"
_LEAVE = f"{_MOUSE_OFF}\x1b[<u\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?1049l\x1b[?25h"


class TerminalDriver(Driver):
    """Writes are dropped whenever the terminal is not ours."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._decoder = Decoder()
        self._output = Output(_OUT)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._modes: list[Any] | None = None
        self._silence: asyncio.TimerHandle | None = None
        self._signals = ExitStack()
        self._closed = False

    def start_application_mode(self) -> None:
        self._borrow(signal.SIGWINCH, self._report_size)
        self._borrow(signal.SIGTSTP, lambda: self._stop(os.getpid()))
        self._borrow(signal.SIGINT, self._on_sigint)
        self._enter()

    def stop_application_mode(self) -> None:
        self._closed = True
        self._leave()
        self._signals.close()

    def disable_input(self) -> None:
        self._loop.remove_reader(_IN)
        if self._silence:
            self._silence.cancel()

    def write(self, data: str) -> None:
        if self._modes:
            self._output.write(data)

    def capture_mouse(self, capture: bool) -> None:
        self.write(_MOUSE_ON if capture else _MOUSE_OFF)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Hand the terminal over as it was found, and draw everything again afterwards."""
        self._leave()
        try:
            yield
        finally:
            if not self._closed:
                self._enter()
                self._app.screen.refresh()

    def suspend_job(self) -> None:
        """Do what Ctrl+Z does in a cooked terminal, which also stops a wrapper such as `uv run`."""
        self._stop(-os.getpgrp())

    def _stop(self, process: int) -> None:
        with self.lent() if self._modes else ExitStack():
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(process, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)

    def _enter(self) -> None:
        try:
            self._modes = termios.tcgetattr(_IN)
            raw = termios.tcgetattr(_IN)
            raw[tty.IFLAG] &= ~(termios.IXON | termios.ICRNL | termios.INLCR | termios.IGNCR)
            raw[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            raw[tty.CC][termios.VMIN] = 1
            raw[tty.CC][termios.VTIME] = 0
            termios.tcsetattr(_IN, termios.TCSANOW, raw)
        except termios.error:
            self._app.exit()
            return
        self._read(typed_ahead=True)
        self.write(_ENTER)
        self._report_size()
        self._loop.add_reader(_IN, self._read)

    def _leave(self) -> None:
        self.disable_input()
        self.write(_LEAVE)
        self._output.drain()
        if self._modes:
            with suppress(termios.error):
                termios.tcsetattr(_IN, termios.TCSANOW, self._modes)
        self._modes = None

    def _borrow(self, number: signal.Signals, handle: Callable[[], None]) -> None:
        self._signals.callback(signal.signal, number, signal.getsignal(number))
        self._signals.callback(self._loop.remove_signal_handler, number)
        self._loop.add_signal_handler(number, handle)

    def _on_sigint(self) -> None:
        if self._modes:  # or else it was meant for the editor
            self._post([events.Key("ctrl+c", None)])

    def _report_size(self) -> None:
        with suppress(OSError):
            columns, lines = os.get_terminal_size(_OUT)
            size = Size(columns or 80, lines or 24)
            self._post([events.Resize(size, size)])
            if self._app.is_running and self._app.screen_stack:
                self._app.screen.refresh()  # it may have been cut, though it ends as it began

    def _read(self, *, typed_ahead: bool = False) -> None:
        if not _input_waits():
            return
        data = b""
        with suppress(OSError):
            data = os.read(_IN, _CHUNK)
        if not data:
            self.disable_input()
            self._app.exit()
            return
        # Before raw mode, the terminal turned each Enter into a line feed.
        text = self._decode(data.replace(b"\n", b"\r") if typed_ahead else data)
        self._post(self._decoder.feed(text) if text else [])
        if self._silence:
            self._silence.cancel()
        if patience := self._decoder.patience:
            self._silence = self._loop.call_later(patience, self._on_silence)

    def _on_silence(self) -> None:
        if _input_waits():  # it was this process that paused
            self._read()
        else:
            self._post(self._decoder.flush())

    def _post(self, found: list[events.Event]) -> None:
        for event in found:
            self._app.post_message(event.set_sender(self._app))


def _input_waits() -> bool:
    return bool(select.select([_IN], [], [], 0)[0])
