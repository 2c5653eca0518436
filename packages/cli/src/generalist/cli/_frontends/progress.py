"""What a person sees of a run: progress on stderr, and the answer on stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from generalist.cli._frontends.outlet import Outlet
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


class Narrator:
    """An event listener. Text streams only where a person is watching both outputs, because
    nothing shows that it is the answer until the reply has ended."""

    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._activity = ""
        self._progress_lines = ProgressLines()
        self._streams_text = sys.stdout.isatty() and sys.stderr.isatty()
        self._mid_line: TextIO | None = None
        self._held: list[Event] | None = None
        self._call = _CallLog()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold events back, so that a script's output cannot scroll a question away."""
        self._end_line()
        held = self._held = []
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
            self._outlet.write(sys.stderr, activity)
            self._activity = activity

    def _erase_activity(self) -> None:
        if self._activity:
            self._outlet.write(sys.stderr, f"\r{' ' * len(self._activity)}\r")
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
        if self._mid_line:
            self._write(self._mid_line, "\n")

    def _write(self, stream: TextIO, text: str) -> None:
        if text:
            self._erase_activity()
            self._mid_line = None if text.endswith("\n") else stream
            self._outlet.write(stream, sanitise(text))


class _CallLog:
    """The start of a call's output as it comes, and its end once it has finished."""

    def __init__(self, call_id: str = "") -> None:
        self.id = call_id
        self._room = _LIVE_LINES
        self._partial = ""
        self._had_output = False

    def _admit(self, lines: list[str]) -> list[str]:
        shown = lines[: max(self._room, 0)]
        self._room -= len(lines)
        return shown

    def output(self, text: str) -> list[str]:
        self._had_output = True
        *lines, partial = (self._partial + text).split("\n", max(self._room, 0) + 1)
        self._partial = partial[: _WIDTH + 1]
        return self._admit([*map(_quoted, lines)])

    def close(self, result: ToolResult) -> list[str]:
        lines = self._admit([_quoted(self._partial)] if self._partial else [])
        if result.outcome == "interrupted":
            return lines
        ending = result.text.rstrip().split("\n")[-_TAIL_LINES:]
        verdict = [f"  ✗ {one_line(ending.pop(), _WIDTH)}"] if result.outcome != "ok" else []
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
