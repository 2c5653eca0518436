"""Finding out how the terminal draws pictures, and putting them into what is written to it.

A picture is laid out as ordinary text, with a stand-in character for each of its cells. So it
scrolls, and is cut and covered, as any text is. `PictureWriter.paint` replaces the stand-ins last.
"""

import asyncio
import contextvars
import fcntl
import os
import re
import struct
import termios
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from generalist.core import Image
from generalist.core._internal import lazy_regex

if TYPE_CHECKING:
    from generalist.render._pixels import Drawing, Method, Placement

# These ask for the size of a cell, the terminal's version, and last its features.
_QUESTIONS = "\x1b[16t\x1b[>c\x1b[c"
_VERSION = lazy_regex(r"\x1b\[>\d+;(\d{1,9});(\d{1,9})c")
# Kitty has had placeholders since 0.28, and adds 4,000 to the first number.
_FIRST_GOOD_KITTY = (4000, 28)
_CELL_SIZE = lazy_regex(r"\x1b\[6;([1-9]\d{0,2});([1-9]\d{0,2})t")
_FEATURES = lazy_regex(r"\x1b\[\?([\d;]*)c")
_SIXEL_FEATURE = "4"
_PATIENCE_SECONDS = 0.5

# A stand-in is a private character that numbers the picture, with marks for its row and column.
_FIRST_NUMBER = 0x100000
_MOST_PLACEMENTS = 0xE000
_FIRST_MARK = 0x300
_STAND_INS = lazy_regex(
    "([\U00100000-\U0010dfff])([\u0300-\u036f])([\u0300-\u036f])(?:\\1\\2[\u0300-\u036f])*"
)
_STAND_IN_LENGTH = 3

_MOST_COLUMNS = 100
_MOST_ROWS = 24
_FEWEST_ROWS = 6
_USUAL_CELL = (8, 16)


class PictureWriter:
    """Draws pictures on the terminal of this process, between `start` and `stop`.

    The terminal is asked nothing until there is a picture, and nothing here reads from it: the
    front end's key decoder gives the answers to `take_report`. Until they come, pictures are made
    of block characters. `redraw` is called when they have come, or are not expected any longer.

    Pixels are decoded in a thread. A picture's cells are blank until then, and `redraw` follows.
    """

    current: ClassVar["PictureWriter | None"] = None

    def __init__(self, redraw: Callable[[], object]) -> None:
        self._redraw = redraw
        self._method: Method = "blocks"
        self._should_ask = False
        self._patience: asyncio.TimerHandle | None = None
        self._reported_cell: tuple[int, int] | None = None
        self._placements: list[Placement] = []
        self._numbers: dict[tuple[Image, int, int], int] = {}
        self._drawings: dict[tuple[int, Method, tuple[int, int]], Future[Drawing]] = {}
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._sent: set[Drawing] = set()
        self._has_stopped = False

    def start(self) -> None:
        name = os.environ.get("TERM", "")
        if os.environ.get("NO_COLOR") or name.startswith(("dumb", "linux", "vt", "unknown")):
            return
        PictureWriter.current = self
        # A multiplexer may claim Sixel though the terminal around it has none.
        if name.startswith(("tmux", "screen")) or any(map(os.environ.get, ("TMUX", "ZELLIJ"))):
            return
        # No question tells whether a terminal has Kitty's placeholders. TERM also crosses SSH.
        if name == "xterm-ghostty":
            self._method = "kitty"
        else:
            self._should_ask = True

    def stop(self) -> None:
        """Lay out no more pictures. `paint` can still be used, and waits for the pixels."""
        PictureWriter.current = None
        self._has_stopped = True
        self._should_ask = False
        self._stop_waiting()

    def is_ready_for(self, text: str) -> bool:
        """Whether `paint` would give this text its last look. If not, `redraw` will be called."""
        if self._patience:
            return False
        if not self._placements:
            return True
        numbers = {ord(found[1]) - _FIRST_NUMBER for found in _STAND_INS.finditer(text)}
        return all(self._drawing(number) for number in numbers if number < len(self._placements))

    def reserve(self, image: Image, width: int) -> list[str]:
        """The rows of stand-ins for an image. There are none if it cannot be drawn."""
        from generalist.render._pixels import Placement  # Pillow is slow to import.

        screen_rows, cell = _measure_terminal()
        columns = min(width, _MOST_COLUMNS)
        rows = min(max(screen_rows // 2, _FEWEST_ROWS), _MOST_ROWS)
        key = (image, columns, rows)
        if key not in self._numbers:
            if len(self._placements) == _MOST_PLACEMENTS:
                return []
            self._numbers[key] = len(self._placements)
            self._placements.append(Placement.fit(image, columns, rows, cell or _USUAL_CELL))
        number = self._numbers[key]
        placement = self._placements[number]
        character = chr(_FIRST_NUMBER + number)
        marks = [chr(_FIRST_MARK + index) for index in range(_MOST_COLUMNS)]
        return [
            "".join(character + row + column for column in marks[: placement.columns])
            for row in marks[: placement.rows]
        ]

    def questions(self) -> str:
        """What to write to the terminal now. It is empty but once, when there is a picture."""
        if not (self._should_ask and self._placements):
            return ""
        self._should_ask = False
        self._patience = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._settle)
        return _QUESTIONS

    def take_report(self, sequence: str) -> None:
        if size := _CELL_SIZE.fullmatch(sequence):
            self._reported_cell = (int(size[2]), int(size[1]))
        elif version := _VERSION.fullmatch(sequence):
            is_kitty = os.environ.get("TERM") == "xterm-kitty"
            if is_kitty and (int(version[1]), int(version[2])) >= _FIRST_GOOD_KITTY:
                self._method = "kitty"
        elif self._placements and (features := _FEATURES.fullmatch(sequence)):
            # The first number is the terminal's class. Sixels fit cells only of a known size.
            if _SIXEL_FEATURE in features[1].split(";")[1:] and self._cell():
                self._method = "sixel"
            self._settle()

    def forget_sent(self) -> None:
        """The terminal may have dropped the pictures that it was sent."""
        self._sent.clear()

    def paint(self, text: str) -> str:
        """The text, with what draws each picture in place of its stand-ins."""
        return _STAND_INS.sub(self._paint_cells, text) if self._placements else text

    def _paint_cells(self, found: re.Match[str]) -> str:
        number = ord(found[1]) - _FIRST_NUMBER
        row = ord(found[2]) - _FIRST_MARK
        first = ord(found[3]) - _FIRST_MARK
        columns = range(first, first + len(found[0]) // _STAND_IN_LENGTH)
        if number >= len(self._placements):
            return found[0]
        placement = self._placements[number]
        if row >= placement.rows or columns.stop > placement.columns:
            return found[0]
        drawing = self._drawing(number)
        if drawing is None:
            return " " * len(columns)
        upload = "" if drawing in self._sent else drawing.upload
        self._sent.add(drawing)
        return upload + drawing.cells(row, columns)

    def _drawing(self, number: int) -> "Drawing | None":
        """It is begun in a thread when first asked for, and is `None` until that has made it."""
        from generalist.render._pixels import draw

        cell = self._cell() or _USUAL_CELL
        key = (number, self._method, cell)
        if key not in self._drawings:
            made = self._thread.submit(draw, self._placements[number], self._method, cell)
            self._drawings[key] = made
            if not self._has_stopped:
                self._redraw_after(made)
        made = self._drawings[key]
        return made.result() if made.done() or self._has_stopped else None

    def _redraw_after(self, made: "Future[Drawing]") -> None:
        loop = asyncio.get_running_loop()
        context = contextvars.copy_context()  # Textual finds its app in this.

        def redraw() -> None:
            if not self._has_stopped:
                self._redraw()

        def wake_loop(_: object) -> None:
            with suppress(RuntimeError):  # The front end has ended, and its loop with it.
                loop.call_soon_threadsafe(redraw, context=context)

        made.add_done_callback(wake_loop)

    def _cell(self) -> tuple[int, int] | None:
        return self._reported_cell or _measure_terminal()[1]

    def _settle(self) -> None:
        self._stop_waiting()
        self._redraw()

    def _stop_waiting(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._patience = None


def _measure_terminal() -> tuple[int, tuple[int, int] | None]:
    """Its rows, and the width and height of a cell in pixels if the system knows them."""
    with suppress(OSError):
        packed = fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))
        rows, columns, width, height = struct.unpack("4H", packed)
        if 0 < columns <= width and 0 < rows <= height:
            return rows, (width // columns, height // rows)
        return rows or 24, None
    return 24, None
