"""One tool call in a transcript, with its output and the calls that it makes."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.segment import Segment

from generalist.core import Event, ToolCall, ToolFinished, ToolOutput, ToolResult, ToolStarted
from generalist.core._internal import one_line, summarise_call
from generalist.render._lines import BOLD, Block, Line, Theme
from generalist.render._preview import PreviewBlock
from generalist.render._wrap import (
    beside,
    clean_line,
    clean_lines,
    clipped,
    measure,
    room_beside,
    wrap,
)

_MOST_LINES = 1_000
_LONGEST_LINE = 4_000
# Colours, cursor moves, titles and links. The last one on a line may not have ended yet.
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+(?:[@-~]|$)|\][^\x07\x1b]*+(?:\x07|\x1b\\|$)|[()][0-B]|[78=>]|$)"
)


class OutputTail:
    """The end of what a program has printed. It counts every line and keeps the latest.

    A line is cleaned of escape codes only when it is shown, because most never are.
    """

    __slots__ = ("_dropped", "_lines", "_open")

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._open = ""
        self._dropped = 0

    def feed(self, text: str) -> None:
        *whole, partial = (self._open + text).split("\n")
        self._open = _bounded(partial)
        self._lines += map(_bounded, whole[-_MOST_LINES:])
        excess = max(0, len(self._lines) - _MOST_LINES)
        self._dropped += excess + max(0, len(whole) - _MOST_LINES)
        del self._lines[:excess]

    def last(self, count: int = _MOST_LINES) -> tuple[int, list[str]]:
        """How many lines come before the last `count`, and those lines."""
        lines = [*self._lines, self._open]
        while lines and not _as_seen(lines[-1]):
            lines.pop()
        shown = lines[-count:]
        return self._dropped + len(lines) - len(shown), list(map(_as_seen, shown))


def _kept(text: str) -> str:
    """The lines of `text` that an `OutputTail` would keep."""
    if text.count("\n") < _MOST_LINES:
        return text
    return "\n".join(text.rstrip().rsplit("\n", _MOST_LINES)[-_MOST_LINES:])


def _bounded(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"…{line[1 - _LONGEST_LINE :]}"


def _as_seen(line: str) -> str:
    """A progress bar draws over itself after each carriage return."""
    latest = _ESCAPE.sub("", line).rstrip("\r").rpartition("\r")[2]
    return clean_line(latest).rstrip(" ")


_EDITS = frozenset({"edit_file", "patch_file", "write_file"})
_INDENT = [Segment("  ")]
_SUMMARY = 300
_NOTE_ROOM = len("  · 10m 00s")
# How much the folded form shows.
_SOURCE_LINES = 4
_DIFF_LINES = 12
_OUTPUT_ROWS = 5
_CALLS = 5
_EDIT_CALLS = 5
# How many nested calls are remembered, besides the latest edits.
_KEPT_CALLS = 200
_KEPT_EDITS = 50


@dataclass(slots=True, eq=False)
class _NestedCall:
    """A call that a script or a subagent made, as one row under the call that the model made."""

    name: str
    summary: str
    edit: PreviewBlock | None
    parent: "_NestedCall | None"
    place: tuple[int, ...]
    """The numbers of the calls that led to it, and its own. Sorting by this makes the tree."""
    outcome: str = "running"
    output: OutputTail = field(default_factory=OutputTail)


class CallBlock(Block):
    """A call that the model made. `feed` it events, or give it the `result` that was stored.

    It shows a few lines of each part and counts the rest, unless `unfolded` is set. Its memory
    is bounded: it keeps the last 1,000 lines of output, 200 nested calls and 50 nested edits.
    """

    def __init__(
        self,
        call: ToolCall,
        result: ToolResult | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.call = call
        self.result = result
        self.unfolded = False
        self._clock = clock
        self._started: float | None = None
        self._ended: float | None = None
        self._source: PreviewBlock | None = None
        self._output = OutputTail()
        self._calls: dict[str, _NestedCall] = {}
        self._edits: dict[str, _NestedCall] = {}
        self._call_count = 0

    def feed(self, event: Event) -> bool:
        """Take any event. Returns whether it was about this call or one nested in it."""
        match event:
            case ToolOutput(call_id, text) if call_id == self.call.id:
                self._output.feed(text)
            case ToolOutput(call_id, text) if call_id in self._calls:
                self._calls[call_id].output.feed(text)
            case ToolStarted(call, None) if call.id == self.call.id:
                self._started = self._clock()
            case ToolFinished(call, result, None) if call.id == self.call.id:
                self.result = result
                self._ended = self._clock()
                self._output = OutputTail()
            case ToolStarted(call, parent) if self._owns(parent):
                self._add(call, parent)
            case ToolFinished(call, result, parent) if self._owns(parent):
                self._finish(call, result, parent)
            case _:
                return False
        return True

    def lines(self, width: int, theme: Theme) -> list[Line]:
        source = self._input()
        room = room_beside(_INDENT, width)
        name = Segment(one_line(self.call.name, _SUMMARY), BOLD)
        title = [outcome_mark(self._outcome, theme), name]
        summary = summarise_call(self.call, _SUMMARY)
        show_source = self.unfolded or source.preview.kind != "json"
        if source.preview.kind in ("python", "shell"):
            # Source is shown once: in the title if all of it fits there, and otherwise below.
            fits = measure([*title, Segment(summary)]) + _NOTE_ROOM <= width
            if fits and summary == source.preview.body.strip():
                show_source = self.unfolded
            else:
                summary = ""
        if summary:
            title.append(Segment(f" {summary}"))
        body = self._preview(source, room, theme) if show_source else []
        body += self._nested_lines(room, theme) + self._output_lines(room, theme)
        body += [clipped([Segment(note, theme.muted)], room) for note in self._image_notes]
        return [_ending_in(title, self._note(theme), width), *beside(_INDENT, _INDENT, body, width)]

    @property
    def text(self) -> str:
        """What it says when unfolded, as it came and with no layout: for searching."""
        preview = self._input().preview
        parts = [self.call.name, preview.details, preview.body]
        for nested in (*self._edits.values(), *self._calls.values()):
            parts.append(f"tools.{nested.name} {nested.summary}")
            if nested.edit:
                parts.append(nested.edit.preview.body)
            parts += nested.output.last()[1]
        parts += [_kept(self.result.text)] if self.result else self._output.last()[1]
        return "\n".join(parts + self._image_notes)

    def _input(self) -> PreviewBlock:
        """It is made on first use, because most calls of a long transcript are never drawn."""
        if self._source is None:
            self._source = PreviewBlock.of(self.call)
        return self._source

    @property
    def _image_notes(self) -> list[str]:
        """One for each image that the result's text does not already stand for."""
        if not self.result:
            return []
        return [note for note in map(str, self.result.images) if note != self.result.text]

    @property
    def _outcome(self) -> str:
        return self.result.outcome if self.result else "running"

    def _owns(self, parent: str | None) -> bool:
        return parent == self.call.id or parent in self._calls

    def _add(self, call: ToolCall, parent_id: str | None) -> _NestedCall:
        edit = PreviewBlock.of(call) if call.name in _EDITS else None
        self._call_count += 1
        parent = self._calls.get(parent_id or "")
        place = (*(parent.place if parent else ()), self._call_count)
        name = one_line(call.name, _SUMMARY)
        summary = summarise_call(call, _SUMMARY)
        nested = _NestedCall(name, summary, edit, parent, place)
        self._calls[call.id] = nested
        if len(self._calls) > _KEPT_CALLS:
            # One that still runs must be known when it finishes, or it would be counted twice.
            done = (key for key, old in self._calls.items() if old.outcome != "running")
            key = next(done, next(iter(self._calls)))
            oldest = self._calls.pop(key)
            if oldest.edit:
                self._edits[key] = oldest
            if len(self._edits) > _KEPT_EDITS:
                del self._edits[next(iter(self._edits))]
        return nested

    def _finish(self, call: ToolCall, result: ToolResult, parent_id: str | None) -> None:
        nested = self._calls.get(call.id) or self._add(call, parent_id)
        nested.outcome = result.outcome
        nested.output = OutputTail()
        if result.outcome != "ok":
            nested.edit = None
            nested.output.feed(one_line(result.text, _SUMMARY))

    def _note(self, theme: Theme) -> Line:
        notes = [self._outcome] if self._outcome in ("denied", "interrupted") else []
        if self._started is not None:
            now = self._clock() if self._ended is None else self._ended
            seconds = now - self._started
            if seconds >= 60:
                notes.append(format_minutes(seconds))
            elif seconds >= 0.1:
                notes.append(f"{seconds:.1f}s")
        return [Segment(f" · {note}", theme.muted) for note in notes]

    def _preview(self, source: PreviewBlock, width: int, theme: Theme) -> list[Line]:
        if self.unfolded:
            return source.lines(width, theme)
        body = source.preview.body
        most = _DIFF_LINES if source.preview.kind == "diff" else _SOURCE_LINES
        start = [clean_lines(text[: 4 * width])[0] for text in body.split("\n", most)[:most]]
        lines = [
            rows[0] if len(rows) == 1 else clipped([*rows[0], Segment("……")], width)
            for rows in source.wrapped(start, width, theme)
        ]
        return lines + _hidden(body.count("\n") + 1 - most, "more line", width, theme)

    def _shown_calls(self) -> list[_NestedCall]:
        """Each comes under the call that made it, even where several ran at once."""
        calls = [*self._edits.values(), *self._calls.values()]
        if not self.unfolded:
            edits = [nested for nested in calls[:-_CALLS] if nested.edit]
            running = [nested for nested in calls if nested.outcome == "running"]
            calls = edits[-_EDIT_CALLS:] + running[-_CALLS:] + calls[-_CALLS:]
        shown = set(calls)
        while callers := {nested.parent for nested in shown if nested.parent} - shown:
            shown |= callers
        return sorted(shown, key=lambda nested: nested.place)

    def _nested_lines(self, width: int, theme: Theme) -> list[Line]:
        calls = self._shown_calls()
        lines = _hidden(self._call_count - len(calls), "other call", width, theme)
        for nested in calls:
            margin = _INDENT * (len(nested.place) - 1)
            rows = self._one_nested(nested, room_beside(margin, width), theme)
            lines += beside(margin, margin, rows, width)
        return lines

    def _one_nested(self, nested: _NestedCall, width: int, theme: Theme) -> list[Line]:
        room = room_beside(_INDENT, width)
        start = [Segment("↳ ", theme.muted), Segment(f"tools.{nested.name}", theme.accent)]
        if nested.summary:
            start.append(Segment(f" {nested.summary}"))
        mark = outcome_mark(nested.outcome, theme)
        title = _ending_in(start, [Segment(f" {mark.text[0]}", mark.style)], width)
        detail = self._preview(nested.edit, room, theme) if nested.edit else []
        _, texts = nested.output.last() if self.unfolded else nested.output.last(_OUTPUT_ROWS)
        for text in texts:
            line = [Segment(text, theme.muted)]
            detail += wrap(line, room, words=False) if self.unfolded else [clipped(line, room)]
        return [title, *beside(_INDENT, _INDENT, detail, width)]

    def _output_lines(self, width: int, theme: Theme) -> list[Line]:
        output = self._output
        if self.result:
            output = OutputTail()
            output.feed(self.result.text)
        hidden, texts = output.last() if self.unfolded else output.last(_OUTPUT_ROWS)
        failed = self.result is not None and self.result.outcome == "error"
        style = None if failed else theme.muted
        lines = _hidden(hidden, "earlier line", width, theme)
        for number, text in enumerate(texts, 1):
            line = [Segment(text, style)] if text else []
            # The last line is usually the answer or the error, so it gets more than one row.
            if self.unfolded or (number == len(texts) and measure(line) <= _OUTPUT_ROWS * width):
                lines += wrap(line, width, words=not self.unfolded)
            else:
                lines.append(clipped(line, width))
        return lines


def _ending_in(start: Line, end: Line, width: int) -> Line:
    """One row that gives up the end of `start` before any of `end`."""
    room = width - measure(end)
    return [*clipped(start, room), *end] if room > width // 3 else clipped([*start, *end], width)


def outcome_mark(outcome: str, theme: Theme) -> Segment:
    """The sign, with a space after it, for a call that is `running` or has this outcome."""
    return {
        "running": Segment("● ", theme.accent),
        "ok": Segment("✓ ", theme.success),
        "error": Segment("✗ ", theme.error),
    }.get(outcome, Segment("⊘ ", theme.warning))


def _hidden(count: int, noun: str, width: int, theme: Theme) -> list[Line]:
    if count <= 0:
        return []
    if count > 1:
        noun += "s"
    return [clipped([Segment(f"… {count:,} {noun}", theme.muted)], width)]


def format_minutes(seconds: float) -> str:
    """Such as `42s` or `3m 05s`."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
