"""What a person sees of a run: progress on stderr, and the answer on stdout."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from generalist.core import (
    CallBegun,
    CompactionEnded,
    Event,
    Notice,
    Preview,
    Progress,
    PromptCommitted,
    ReasoningDelta,
    ReplyCommitted,
    ReplyDiscarded,
    Retrying,
    TextDelta,
    ToolCall,
    ToolFinished,
    ToolOutput,
    ToolResult,
    ToolStarted,
    TurnEnded,
    sanitise,
)
from generalist.core._internal import ProgressLines, one_line, summarise_call

_SOURCE_LINES = 12
_LIVE_LINES = 40
_TAIL_LINES = 5
_WIDTH = 200
_THINKING = "thinking…"
_CALLING = "writing a call…"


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
        self._call = _CallLog()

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
            if not isinstance(event, ToolOutput) or len(self._held) < _LIVE_LINES:
                self._held.append(event)
        elif isinstance(event, ToolStarted | ToolOutput | ToolFinished):
            self._say(*self._tool_lines(event))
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

    def _tool_lines(self, event: ToolStarted | ToolOutput | ToolFinished) -> list[str]:
        match event:
            case ToolStarted(call, None):
                self._call = _CallLog(call.id)
                return _heading(call)
            case ToolStarted(call):
                return [f"  ↳ tools.{call.name} {summarise_call(call, 100)}"]
            case ToolOutput(call_id, text) if call_id == self._call.id:
                return self._call.output(text)
            case ToolFinished(call, result, None) if call.id == self._call.id:
                return self._call.close(result)
            case ToolFinished(call, result, parent) if parent is None or result.outcome == "denied":
                summary = f"{one_line(call.name, 64)} {summarise_call(call, 100)}".rstrip()
                return [f"{'  ' if parent else ''}✗ {summary}: {one_line(result.text, _WIDTH)}"]
        return []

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


class _CallLog:
    """The start of a call's output as it comes, and its end once it has finished."""

    def __init__(self, call_id: str = "") -> None:
        self.id = call_id
        self._room = _LIVE_LINES
        self._partial = ""
        self._had_output = False

    def _those_that_fit(self, lines: list[str]) -> list[str]:
        shown = lines[: max(self._room, 0)]
        self._room -= len(lines)
        return shown

    def output(self, text: str) -> list[str]:
        self._had_output = True
        *lines, partial = (self._partial + text).split("\n", max(self._room, 0) + 1)
        self._partial = partial[: _WIDTH + 1]
        return self._those_that_fit([*map(_quoted, lines)])

    def close(self, result: ToolResult) -> list[str]:
        lines = self._those_that_fit([_quoted(self._partial)] if self._partial else [])
        if result.outcome == "interrupted":
            return lines
        ending = result.text.rstrip().split("\n")[-_TAIL_LINES:]
        verdict = []
        if result.outcome != "ok":
            verdict.append(f"  ✗ {one_line(ending.pop(), _WIDTH)}")
        if self._room < 0:
            lines.append("  …")
        if self._room < 0 or not self._had_output:
            lines += map(_quoted, ending)
        images = [f"  {image}" for image in result.images if str(image) != result.text]
        return lines + images + verdict


def _heading(call: ToolCall) -> list[str]:
    preview = Preview.of(call)
    lines = preview.body.split("\n")
    if preview.kind == "json":
        return [f"● {call.name} {summarise_call(call, _WIDTH)}"]
    more = [f"  … {len(lines) - _SOURCE_LINES} more lines"] if len(lines) > _SOURCE_LINES else []
    source = [f"  {_cut(line)}" for line in lines[:_SOURCE_LINES]]
    return [f"● {call.name} {_cut(preview.details)}".rstrip(), *source, *more]


def _quoted(line: str) -> str:
    # A progress bar redraws itself after each carriage return: its last state is what matters.
    return "  │ " + _cut(line.rstrip("\r").rpartition("\r")[2])


def _cut(line: str) -> str:
    return line if len(line) <= _WIDTH else line[: _WIDTH - 1] + "…"
