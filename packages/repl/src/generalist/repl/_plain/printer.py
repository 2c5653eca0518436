"""Writing a transcript to a stream that is never redrawn."""

import asyncio
import os
import sys
from collections.abc import Callable

from generalist.core import (
    CopyRequested,
    DraftRestored,
    Event,
    Notice,
    Progress,
    TextShown,
    TodoChanged,
    TodoItem,
)
from generalist.core._internal import ProgressLines
from generalist.repl._scrollback import Scrollback
from generalist.repl._transcript import Transcript

_FRAME = 1 / 30


class Printer:
    def __init__(self, on_broken: Callable[[], object]) -> None:
        self.transcript = Transcript(Scrollback(margin=False))
        self._on_broken = on_broken
        self._progress_lines = ProgressLines()
        self._todo: tuple[TodoItem, ...] = ()
        self._frame: asyncio.TimerHandle | None = None

    def feed(self, event: Event) -> None:
        match event:
            case CopyRequested(text, what):
                self.feed(Notice(f"There is no clipboard to reach from here, so this is {what}."))
                self.feed(TextShown("", text))
            case DraftRestored(text):
                self.feed(TextShown("Not sent", text))
            case Progress() if line := self._progress_lines.take(event):
                self.feed(Notice(line))
            case TodoChanged(items):
                self._todo = items
            case _:
                self.transcript.feed(event)
        if self._todo and not self.transcript.in_call:  # once, however often a script changes it
            self.transcript.show_todo(self._todo)
            self._todo = ()
        self._frame = self._frame or asyncio.get_running_loop().call_later(_FRAME, self.flush)

    def flush(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._frame = None
        data = memoryview(self.transcript.take().encode(sys.stdout.encoding, "replace"))
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError:
            self._on_broken()

    def close(self) -> None:
        self.transcript.close()
        self.flush()
