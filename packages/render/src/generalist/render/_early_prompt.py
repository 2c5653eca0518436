"""The prompt that takes typing while a front end and its session are still loading.

It edits nothing. It keeps every key for the real editor, and shows what they will come to. Every
start waits for this module, so it may import nothing slow, not even asyncio.
"""

import codecs
import math
import os
import select
import signal
import sys
import termios
import threading
import time
import tty
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from rich.cells import chop_cells

from generalist.render._keys import (
    BURST_SECONDS,
    LOST_PASTE_SECONDS,
    Key,
    KeyDecoder,
    Mouse,
    Paste,
    TerminalEvent,
)

if TYPE_CHECKING:
    from generalist.core import Message, TurnSummary

_IN = 0
_OUT = 1
_CHUNK = 65_536
_MOST_SHOWN = 4_000
_CTRL_C = Key("c", ctrl=True)
_NEW_LINE = (Key("j", ctrl=True), Key("enter", shift=True))
# A thread waits this long for the GIL after each system call. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0005


def enter_raw_mode() -> list[Any]:
    """Have the terminal pass on each key unchanged, with no echo. Returns its modes from before."""
    before = termios.tcgetattr(_IN)
    raw = termios.tcgetattr(_IN)
    raw[tty.IFLAG] &= ~(termios.IXON | termios.ICRNL | termios.INLCR | termios.IGNCR)
    raw[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
    raw[tty.CC][termios.VMIN] = 1
    raw[tty.CC][termios.VTIME] = 0
    termios.tcsetattr(_IN, termios.TCSANOW, raw)
    return before


def terminal_size() -> os.terminal_size:
    with suppress(OSError):
        if all(found := os.get_terminal_size(_OUT)):  # A serial line reports zeros.
            return found
    return os.terminal_size((80, 24))


class EarlyDraft:
    """What the keys so far will come to in the real editor."""

    def __init__(self) -> None:
        self.text = ""
        self.entered: list[str] = []
        """The lines that Enter has ended."""
        self.is_known = True
        """False once a key has come that only the real editor knows."""
        self._later = ""
        """The text that has come since then."""

    @property
    def all_typed(self) -> str:
        """To give back if no editor ever takes it. It may have too much, but never too little."""
        return "\n".join([*self.entered, self.text + self._later]).strip()

    @property
    def status(self) -> str:
        if not self.entered:
            return "Starting"
        return f"Starting, then sending: {_printable(self.entered[0][:_MOST_SHOWN])}"

    def take(self, event: Key | Paste) -> None:
        """What is no longer known stays as it is, rather than be wrong."""
        if not self.is_known:
            self._later += _text_of(event)
        elif event == Key("backspace"):
            self.text = self.text[:-1]
        elif event == Key("enter"):
            if self.text.strip():
                self.entered.append(self.text)
            self.text = ""
        elif isinstance(event, Paste) or _text_of(event):
            self.text += _text_of(event)
        else:
            self.is_known = False

    def rows(self, width: int, most: int) -> list[str]:
        """The last rows of the text, with no control character in them."""
        rows = []
        for line in self.text[-_MOST_SHOWN:].split("\n"):
            rows += chop_cells(_printable(line), max(width, 2)) or [""]
        return rows[-max(most, 1) :]


def _text_of(event: Key | Paste) -> str:
    if isinstance(event, Paste):
        return event.text
    if event in _NEW_LINE or event == Key("enter"):
        return "\n"
    return event.name if len(event.name) == 1 and not (event.ctrl or event.alt) else ""


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


class EarlyLook(Protocol):
    """How the early prompt of one front end is drawn. Each method returns what to write."""

    encoding: str
    fills_screen: bool

    def enter(self) -> str: ...

    def draw(self, draft: EarlyDraft) -> str: ...

    def lay_out(self, messages: "Sequence[Message]", summaries: "Sequence[TurnSummary]") -> None:
        """Have `draw` show as much of the end of this conversation as fits."""
        ...

    def leave(self) -> str: ...


class EarlyPrompt:
    """Reads the terminal in a thread, from `show` until `hand_over` or `close`.

    Ctrl+C sends this process SIGINT.
    """

    def __init__(self, look: EarlyLook) -> None:
        self.look = look
        self.draft = EarlyDraft()
        self.modes: list[Any] | None = None
        """The terminal's modes from before, for as long as they are to be put back."""
        self._events: list[TerminalEvent] = []
        self._keys = KeyDecoder()
        self._characters = codecs.getincrementaldecoder(look.encoding)("replace")
        self.is_shown = False
        self.last_key_at = -math.inf
        self._lock = threading.RLock()
        # The reader cannot take the other lock, whose holder may be waiting for it to end.
        self._drawing = threading.Lock()
        self._reader = threading.Thread(target=self._read_until_stopped, daemon=True)
        self._switch_seconds = sys.getswitchinterval()

    def show(self) -> None:
        with suppress(termios.error):  # The real front end deals with a terminal that has gone.
            self.modes = enter_raw_mode()
        if self.modes is None:
            return
        self._stop_wanted, self._ask_to_stop = os.pipe()
        self.is_shown = True
        self._write(self.look.enter())
        if _input_waits(0):
            self._read(was_cooked=True)
        self._draw()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._reader.start()

    def show_conversation(
        self, messages: "Sequence[Message]", summaries: "Sequence[TurnSummary]"
    ) -> None:
        """Draw the end of the conversation that is being resumed, above the prompt."""
        self.look.lay_out(messages, summaries)
        with self._lock:
            if self.is_shown:
                self._draw()

    def hand_over(self) -> list[TerminalEvent]:
        """Stop reading, and return all that was typed. The screen and the modes stay as they are.

        If it `is_shown` until now, the caller has to leave the screen, and to put back `modes`.
        """
        with self._lock:
            self._stop()
            self.draft = EarlyDraft()
            events = self._events
            self._events = []
            return events

    def step_aside(self) -> None:
        """As `close`, unless a front end has the terminal by now. Any thread may call this."""
        with self._lock:
            if self.is_shown:
                self.close()

    def close(self) -> None:
        """Give the terminal back as it was found. What was typed can still be handed over."""
        with self._lock:
            if self.is_shown:
                self._stop()
                self._write(self.look.leave())
            if self.modes:
                with suppress(termios.error):
                    termios.tcsetattr(_IN, termios.TCSANOW, self.modes)
            self.modes = None

    def _stop(self) -> None:
        if not self.is_shown:
            return
        self.is_shown = False
        os.close(self._ask_to_stop)
        if self._reader.is_alive():
            self._reader.join()
        os.close(self._stop_wanted)
        sys.setswitchinterval(self._switch_seconds)

    def _read_until_stopped(self) -> None:
        """It never stops in the middle of a character, an escape sequence or a paste."""
        is_open = True
        while is_open:
            is_in_character = bool(self._characters.getstate()[0])
            if self._keys.is_holding or is_in_character:
                is_open = self._read_the_rest(is_in_character)
            elif self._stop_wanted in select.select([_IN, self._stop_wanted], [], [])[0]:
                return
            else:
                is_open = self._read()
            self._draw()

    def _read_the_rest(self, is_in_character: bool) -> bool:
        if _input_waits(BURST_SECONDS):
            return self._read()
        self._take(self._keys.flush())
        if self._keys.is_in_paste or is_in_character:
            self._draw()
            if _input_waits(LOST_PASTE_SECONDS):
                return self._read()
            self._take(self._keys.feed(self._characters.decode(b"", final=True)))
            self._take(self._keys.end_paste())
        return True

    def _read(self, *, was_cooked: bool = False) -> bool:
        """Returns false if the terminal has gone."""
        data = b""
        with suppress(OSError):
            data = os.read(_IN, _CHUNK)
        if was_cooked:  # Before raw mode, the terminal turned each Enter into a line feed.
            data = data.replace(b"\n", b"\r")
        self._take(self._keys.feed(self._characters.decode(data)))
        return bool(data)

    def _take(self, events: list[TerminalEvent]) -> None:
        for event in events:
            if event == _CTRL_C and signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
                os.kill(os.getpid(), signal.SIGINT)
                # The signal may be handled only after the hand-over, and then nothing is sent.
                self._events.clear()
                self.draft = EarlyDraft()
            elif not isinstance(event, Mouse):  # There was nothing to click on.
                self.last_key_at = time.monotonic()
                self._events.append(event)
                self.draft.take(event)

    def _draw(self) -> None:
        with self._drawing:
            self._write(self.look.draw(self.draft))

    def _write(self, text: str) -> None:
        data = text.encode(self.look.encoding, "replace")
        with suppress(OSError):  # A terminal that has gone is noticed by reading.
            while data:
                data = data[os.write(_OUT, data) :]


def _input_waits(seconds: float) -> bool:
    return bool(select.select([_IN], [], [], seconds)[0])
