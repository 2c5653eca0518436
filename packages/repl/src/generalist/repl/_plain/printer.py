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
    SessionState,
    TextShown,
    TodoChanged,
)
from generalist.core._internal import ProgressLines
from generalist.repl._transcript import Scrollback, ScrollbackTranscript

_FRAME = 1 / 30


class Printer:
    """Prints a session's events to a pipe or a plain terminal, at most one write a frame.

    It also prints what the live prompt would show in other ways, such as the to-do list and text to
    copy. `on_broken` is called if stdout can no longer be written to.
    """

    def __init__(self, state: SessionState, on_broken: Callable[[], object]) -> None:
        self.transcript = ScrollbackTranscript(state, Scrollback(margin=False))
        self._state = state
        self._on_broken = on_broken
        self._progress_lines = ProgressLines()
        self._todo_changed = False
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
            case TodoChanged():
                self._todo_changed = True
            case _:
                self.transcript.feed(event)
        # The list is printed once after a script, however often the script changes it.
        if self._todo_changed and not self._state.running_calls:
            self._todo_changed = False
            self.transcript.show_todo(self._state.todo)
        if self._frame is None:
            self._frame = asyncio.get_running_loop().call_later(_FRAME, self.flush)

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
