"""The terminal under the dashboard: its modes, its signals, and the bytes in and out."""

import asyncio
import codecs
import os
import re
import select
import signal
import termios
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from textual import events
from textual.app import App
from textual.driver import Driver
from textual.geometry import Size
from textual.keys import KEY_NAME_REPLACEMENTS
from textual.worker import WorkerFailed

from generalist.render._internal import (
    BURST_SECONDS,
    LOST_PASTE_SECONDS,
    RESTORE_TITLE,
    SAVE_TITLE,
    EarlyPrompt,
    Key,
    KeyDecoder,
    Mouse,
    Paste,
    PictureWriter,
    TerminalEvent,
    enter_raw_mode,
)
from generalist.tui._early_look import ENTER, LEAVE, MOUSE_OFF, MOUSE_ON

_MOMENT = 0.01
_MOST_UNSENT = 262_144


class TerminalWriter:
    """Writes to a terminal that may have stopped reading, as it does when a connection stalls.

    What the terminal does not take at once is sent later, so that work goes on. Only a long
    backlog blocks.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()

    def write(self, text: str) -> None:
        timeout = 0 if self._unsent else _MOMENT
        self._unsent += text.encode(errors="replace")
        self._send(None if len(self._unsent) > _MOST_UNSENT else timeout)

    def drain(self) -> None:
        self._send(None)

    def _send(self, timeout: float | None) -> None:
        # The shell and our children share this flag, so it is set for no longer than it must be.
        try:
            blocking = os.get_blocking(self._descriptor)
            os.set_blocking(self._descriptor, False)
            try:
                while self._unsent and select.select([], [self._descriptor], [], timeout)[1]:
                    with suppress(BlockingIOError):
                        del self._unsent[: os.write(self._descriptor, self._unsent)]
            finally:
                os.set_blocking(self._descriptor, blocking)
        except OSError:  # a terminal that has gone is noticed by reading
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._descriptor, self._send, _MOMENT)
        else:
            self._loop.remove_writer(self._descriptor)


_IN = 0
_OUT = 1
_CHUNK = 65_536


class TerminalDriver(Driver):
    """A Textual driver that works on the event loop. Writes are dropped while the terminal is lent.

    Textual's own polls from a thread ten times a second, stops at a byte that is not UTF-8, spells
    out a long commit of an input method, and cannot tell an unmarked paste from typing.
    """

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._owner = app
        self._event_loop = asyncio.get_running_loop()
        if isinstance(app, TerminalApp):
            app.terminal = self
        self._pictures = PictureWriter(self._redraw)
        self._decoder = KeyDecoder(self._pictures.take_report)
        self._output = TerminalWriter(_OUT)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._modes: list[Any] | None = None
        self._silence: asyncio.TimerHandle | None = None
        self._signals = ExitStack()
        self._closed = False
        self._title = ""

    def start_application_mode(self) -> None:
        self._handle_signal(signal.SIGWINCH, self._report_size)
        self._handle_signal(signal.SIGTSTP, lambda: self._stop(os.getpid()))
        self._handle_signal(signal.SIGINT, self._on_sigint)
        self._pictures.start()
        self._enter(self._take_over_early_prompt())

    def stop_application_mode(self) -> None:
        self._closed = True
        self._pictures.stop()
        self._leave()
        self._signals.close()

    def disable_input(self) -> None:
        self._event_loop.remove_reader(_IN)
        if self._silence:
            self._silence.cancel()

    def write(self, data: str) -> None:
        if self._modes:
            self._output.write(self._pictures.paint(data) + self._pictures.questions())

    def capture_mouse(self, capture: bool) -> None:
        self.write(MOUSE_ON if capture else MOUSE_OFF)

    def set_title(self, sequence: str) -> None:
        """The terminal's own title comes back whenever the terminal is given up."""
        if sequence != self._title:
            self.write(sequence if self._title else SAVE_TITLE + sequence)
            self._title = sequence

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Hand the terminal over as it was found, and draw everything again afterwards."""
        self._leave()
        try:
            yield
        finally:
            if not self._closed:
                self._enter()
                self._owner.screen.refresh()

    def suspend_job(self) -> None:
        """Do what Ctrl+Z does in a cooked terminal, which also stops a wrapper such as `uv run`."""
        self._stop(-os.getpgrp())

    def _stop(self, process: int) -> None:
        with self.lent() if self._modes else ExitStack():
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(process, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)

    def _take_over_early_prompt(self) -> list[Any] | None:
        """If it is still on the screen, this returns the terminal's modes from before it."""
        app = self._owner
        if not (isinstance(app, TerminalApp) and app.early_prompt):
            return None
        early = app.early_prompt
        app.early_input = [_for_textual(event) for event in early.hand_over()]
        return early.modes

    def _enter(self, early_modes: list[Any] | None = None) -> None:
        try:
            self._modes = early_modes or enter_raw_mode()
        except termios.error:
            self._owner.exit()
            return
        self._pictures.forget_sent()
        if not early_modes:  # To enter the other screen again would clear it.
            self._read(typed_ahead=True)
            self.write(ENTER)
        if self._title:
            self.write(SAVE_TITLE + self._title)
        self._report_size()
        self._event_loop.add_reader(_IN, self._read)

    def _leave(self) -> None:
        self.disable_input()
        if self._title:
            self.write(RESTORE_TITLE)
        self.write(LEAVE)
        self._output.drain()
        if self._modes:
            with suppress(termios.error):
                termios.tcsetattr(_IN, termios.TCSANOW, self._modes)
        self._modes = None

    def _handle_signal(self, number: signal.Signals, handle: Callable[[], None]) -> None:
        self._signals.callback(signal.signal, number, signal.getsignal(number))
        self._signals.callback(self._event_loop.remove_signal_handler, number)
        self._event_loop.add_signal_handler(number, handle)

    def _on_sigint(self) -> None:
        if self._modes:  # or else it was meant for the editor
            self._post(events.Key("ctrl+c", None))

    def _report_size(self) -> None:
        with suppress(OSError):
            columns, lines = os.get_terminal_size(_OUT)
            size = Size(columns or 80, lines or 24)
            self._post(events.Resize(size, size))
            self._redraw()  # it may have been cut, though it ends as it began

    def _redraw(self) -> None:
        if self._owner.is_running and self._owner.screen_stack:
            self._owner.screen.refresh()

    def _read(self, *, typed_ahead: bool = False) -> None:
        if not _input_waits():
            return
        data = b""
        with suppress(OSError):
            data = os.read(_IN, _CHUNK)
        if not data:
            self.disable_input()
            self._owner.exit()
            return
        # Before raw mode, the terminal turned each Enter into a line feed.
        text = self._decode(data.replace(b"\n", b"\r") if typed_ahead else data)
        self._post_input(self._decoder.feed(text))
        if self._silence:
            self._silence.cancel()
        if self._decoder.is_holding:
            self._after_silence(BURST_SECONDS, self._decoder.flush)

    def _after_silence(self, seconds: float, release: Callable[[], list[TerminalEvent]]) -> None:
        self._silence = self._event_loop.call_later(seconds, self._on_silence, release)

    def _on_silence(self, release: Callable[[], list[TerminalEvent]]) -> None:
        if _input_waits():  # It was this process that paused, and not the terminal.
            self._read()
            return
        self._post_input(release())
        if self._decoder.is_in_paste:
            self._after_silence(LOST_PASTE_SECONDS, self._decoder.end_paste)

    def _post_input(self, decoded: list[TerminalEvent]) -> None:
        for event in decoded:
            self._post(_for_textual(event))

    def _post(self, event: events.Event) -> None:
        self._owner.post_message(event.set_sender(self._owner))


def _input_waits() -> bool:
    return bool(select.select([_IN], [], [], 0)[0])


_MOUSE_EVENTS: dict[str, type[events.MouseEvent]] = {
    "down": events.MouseDown,
    "up": events.MouseUp,
    "move": events.MouseMove,
    "scroll_up": events.MouseScrollUp,
    "scroll_down": events.MouseScrollDown,
}
_NAMED_CHARACTERS = {"enter": "\r", "tab": "\t", "escape": "\x1b", "backspace": "\x7f"}


def _for_textual(event: TerminalEvent) -> events.Event:
    match event:
        case Paste(text):
            return events.Paste(text)
        case Mouse(action, x, y, button, shift, alt, ctrl):
            return _MOUSE_EVENTS[action](None, x, y, 0, 0, button, shift, alt, ctrl)
        case _:
            return _textual_key(event)


def _textual_key(key: Key) -> events.Key:
    """Textual names a key as in `alt+ctrl+left`, and spells punctuation out."""
    name = key.name
    character = name if len(name) == 1 else _NAMED_CHARACTERS.get(name)
    if len(name) == 1 and not name.isalnum():
        name = re.sub("[- ]", "_", unicodedata.name(name, name).lower())
        name = KEY_NAME_REPLACEMENTS.get(name, name)
    is_down = {"alt": key.alt, "ctrl": key.ctrl, "shift": key.shift}
    modifiers = [modifier for modifier in is_down if is_down[modifier]]
    return events.Key("+".join([*modifiers, name]), None if modifiers else character)


Result = TypeVar("Result")


class TerminalApp(App[Result], inherit_bindings=False):
    """A Textual app that ends as any coroutine does: by returning, raising or being cancelled."""

    ENABLE_COMMAND_PALETTE = False
    crash: Exception | None = None
    terminal: TerminalDriver | None = None
    """The driver sets this. There is none under Textual's pilot."""
    early_prompt: EarlyPrompt | None = None
    """What has the terminal until the driver starts."""
    early_input: Sequence[events.Event] = ()
    """The keys and pastes that the driver has taken over from it."""

    @property
    def is_exiting(self) -> bool:
        return self.return_code is not None

    def write_now(self, text: str) -> None:
        """Show what a key has changed, without waiting for Textual's next frame."""
        if text and self.terminal:
            self.terminal.write(text)

    async def run_on_terminal(self) -> None:
        # Textual would take a cancellation for an ordinary exit.
        running = asyncio.create_task(self.run_async())
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            self.exit()
            await running
            raise
        if self.crash:
            raise self.crash

    def fail(self, error: Exception) -> None:
        """Leave, and have `run_on_terminal` raise this error once the terminal is restored."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self.crash = self.crash or (cause if isinstance(cause, Exception) else error)
        self.exit(return_code=1)

    def _handle_exception(self, error: Exception) -> None:
        # Textual has no public hook for a crash. Its own handler raises nothing, and prints every
        # local variable, which may hold a key.
        self.fail(error)
