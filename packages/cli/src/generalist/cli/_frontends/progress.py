"""What a person sees of a run: progress on stderr, and the answer on stdout."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from generalist.core import (
    CallBegun,
    CompactionEnded,
    Event,
    Notice,
    NumberedEvent,
    Progress,
    PromptCommitted,
    ReasoningDelta,
    ReplyCommitted,
    ReplyDiscarded,
    Retrying,
    TextDelta,
    ToolFinished,
    ToolOutput,
    ToolStarted,
    TurnEnded,
    TurnSummarised,
    sanitise,
)
from generalist.core._internal import ProgressLines, one_line

if TYPE_CHECKING:
    from generalist.render import Block
    from generalist.render._internal import RunningBlocks

_MOST_HELD = 40
_REFRESH_SECONDS = 0.1
_SLOW_SECONDS = 2.0
_WIDTH = 200
_THINKING = "thinking…"
_CALLING = "writing a call…"


def load_for_calls() -> None:
    """Import all that showing a call needs. It is slow, so call it in a thread."""
    from generalist.render import ANSI, to_ansi  # noqa: F401
    from generalist.render._internal import RunningBlocks  # noqa: F401


class OutputThread:
    """Writes to stdout and stderr from a thread, so that a slow reader cannot stall the event loop.

    Writes to the two streams stay in order. `on_failure` is called if stdout stops taking them.
    """

    def __init__(self, on_failure: Callable[[], object]) -> None:
        self.failure: OSError | None = None
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._steps: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def write(self, stream: TextIO, text: str) -> None:
        descriptor = stream.fileno()
        data = text.encode(stream.encoding, "replace")
        self._steps.put(lambda: self._write(descriptor, data))

    async def drain(self) -> None:
        written = asyncio.Event()
        self._steps.put(lambda: self._notify(written.set))
        await written.wait()

    def close(self) -> None:
        """Let the thread end, once it has written what it has."""
        self._steps.put(None)

    def _serve(self) -> None:
        while step := self._steps.get():
            step()

    def _write(self, descriptor: int, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError as error:
            if descriptor == 1 and not self.failure:
                self.failure = error
                self._notify(self._on_failure)

    def _notify(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop may have closed.
            self._loop.call_soon_threadsafe(callback)


class ProgressPrinter:
    """An event listener that prints progress on stderr, and the answer on stdout.

    Text streams only where a person is watching both outputs, because nothing shows that it is
    the answer until the reply has ended.
    """

    def __init__(self, output: OutputThread) -> None:
        self._output = output
        self._activity = ""
        self._progress_lines = ProgressLines()
        self._streams_text = sys.stdout.isatty() and sys.stderr.isatty()
        self._unfinished_stream: TextIO | None = None
        self._held: list[Event] | None = None
        self._calls: RunningBlocks | None = None
        self._report: asyncio.TimerHandle | None = None
        self._reported = ""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold events back, so that a script's output cannot scroll a question away."""
        self._end_line()
        held: list[Event] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            for event in held:
                self(event)

    def __call__(self, event: Event) -> None:
        if self._held is not None:
            if not isinstance(event, ToolOutput) or len(self._held) < _MOST_HELD:
                self._held.append(event)
        elif isinstance(event, ToolStarted | ToolOutput | ToolFinished):
            self._show_call(event)
        elif isinstance(event, Progress):
            self._show_progress(event)
        elif isinstance(event, PromptCommitted):
            self._say(*(f"@ {image}" for image in event.message.images))
            if event.message.label:
                self._say(f"· {event.message.label}")
        else:
            self._show(event)

    def _show(self, event: Event) -> None:
        match event:
            case TextDelta(text) if self._streams_text:
                self._write(sys.stdout, text)
            case ReasoningDelta() | CallBegun():
                self._show_activity(_THINKING if isinstance(event, ReasoningDelta) else _CALLING)
            case ReplyCommitted(message) if message.calls and not self._streams_text:
                self._say(*message.text.strip().splitlines())
            case ReplyDiscarded(reason):
                self._say(f"[uncommitted reply: {reason}]")
            case Retrying(error, attempt, attempts, delay):
                self._say(f"{one_line(error, 500)} Retry {attempt} of {attempts} in {delay:.0f} s.")
            case CompactionEnded(before, after) if after < before:
                self._say(f"Summarised older messages: about {before:,} tokens are now {after:,}.")
            case Notice(text):
                self._say(text)
            case TurnEnded(answer=answer):
                if not self._streams_text:
                    self._write(sys.stdout, answer)
                self._end_line()

    def _show_progress(self, progress: Progress) -> None:
        if sys.stderr.isatty():
            self._show_activity(_THINKING if progress.is_over else str(progress))
        elif line := self._progress_lines.take(progress):
            self._say(line)

    def _show_activity(self, activity: str) -> None:
        """Say what a silence is, on a line that the next output overwrites."""
        if not sys.stderr.isatty():
            return
        activity = one_line(activity, (os.get_terminal_size(2).columns or 80) - 1)
        if activity != self._activity:
            self._end_line()
            self._erase_activity()
            self._output.write(sys.stderr, activity)
            self._activity = activity

    def _erase_activity(self) -> None:
        if self._activity:
            self._output.write(sys.stderr, f"\r{' ' * len(self._activity)}\r")
            self._activity = ""

    def _show_call(self, event: ToolStarted | ToolOutput | ToolFinished) -> None:
        if self._calls is None:
            # A run with no call never pays for loading this.
            from generalist.render._internal import RunningBlocks

            self._calls = RunningBlocks()
        block = self._calls.feed(event)
        if block and block.result:
            self._stop_reporting()
            self._show_block(block)
        elif block and self._report is None:
            self._report_in(_REFRESH_SECONDS if sys.stderr.isatty() else _SLOW_SECONDS)

    def _report_in(self, seconds: float) -> None:
        self._report = asyncio.get_running_loop().call_later(seconds, self._report_running)

    def _stop_reporting(self) -> None:
        if self._report:
            self._report.cancel()
        self._report = None
        self._reported = ""

    def _report_running(self) -> None:
        """Say what a slow call is doing. A log gets a line only when that has changed."""
        self._report = None
        if self._held is not None or not (self._calls and self._calls.blocks):
            return
        doing = f"● {[*self._calls.blocks.values()][-1].doing}"
        if sys.stderr.isatty():
            self._show_activity(doing)
        elif doing != self._reported:
            self._say(one_line(doing, _WIDTH))
        self._reported = doing

    def show_summary(self, numbered: NumberedEvent) -> None:
        """Print a turn's closing line, except where a program has only been given an answer."""
        event = numbered.event
        if isinstance(event, TurnSummarised) and (self._calls or sys.stderr.isatty()):
            from generalist.render import TurnBlock

            self._show_block(TurnBlock(event.summary))

    def _show_block(self, block: "Block") -> None:
        from generalist.render import ANSI, MONO, to_ansi

        is_terminal = sys.stderr.isatty()
        width = (os.get_terminal_size(2).columns or 80) if is_terminal else _WIDTH
        lines = block.lines(width, MONO if os.environ.get("NO_COLOR") else ANSI)
        has_styles = is_terminal and os.environ.get("TERM") != "dumb"
        self._end_line()
        self._output.write(sys.stderr, to_ansi(lines, "standard" if has_styles else None))

    def _say(self, *lines: str) -> None:
        if lines:
            self._end_line()
            self._write(sys.stderr, "\n".join(lines) + "\n")

    def _end_line(self) -> None:
        self._erase_activity()
        if self._unfinished_stream:
            self._write(self._unfinished_stream, "\n")

    def _write(self, stream: TextIO, text: str) -> None:
        if text:
            self._erase_activity()
            self._unfinished_stream = None if text.endswith("\n") else stream
            self._output.write(stream, sanitise(text))
