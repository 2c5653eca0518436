"""One tool call in a transcript, with the calls that it makes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.segment import Segment

from generalist.core import Event, ToolCall, ToolFinished, ToolOutput, ToolResult, ToolStarted
from generalist.core._internal import one_line, summarise_call
from generalist.render._calls.output import Output, kept
from generalist.render._calls.preview import PreviewBlock
from generalist.render._lines import BOLD, Block, Line
from generalist.render._theme import Theme
from generalist.render._wrap import beside, clean_lines, clipped, measure, room_beside, wrap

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
class _Nested:
    name: str
    summary: str
    edit: PreviewBlock | None
    parent: "_Nested | None"
    place: tuple[int, ...]
    """The numbers of the calls that led to it, and its own. Sorting by this makes the tree."""
    outcome: str = "running"
    output: Output = field(default_factory=Output)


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
        self._output = Output()
        self._calls: dict[str, _Nested] = {}
        self._edits: dict[str, _Nested] = {}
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
                self.result, self._ended, self._output = result, self._clock(), Output()
            case ToolStarted(call, parent) if self._owns(parent):
                self._add(call, parent)
            case ToolFinished(call, result, parent) if self._owns(parent):
                self._finish(call, result, parent)
            case _:
                return False
        return True

    def lines(self, width: int, theme: Theme) -> list[Line]:
        source = self._source = self._source or PreviewBlock.of(self.call)
        room = room_beside(_INDENT, width)
        title = [_mark(self._outcome, theme), Segment(one_line(self.call.name, _SUMMARY), BOLD)]
        summary = summarise_call(self.call, _SUMMARY)
        note = self._note(theme)
        show_source = self.unfolded or source.preview.kind != "json"
        if source.preview.kind in ("python", "shell"):
            fits = measure([*title, Segment(summary)]) + _NOTE_ROOM <= width
            whole = fits and summary == source.preview.body.strip()
            summary, show_source = (summary, self.unfolded) if whole else ("", True)
        title += [Segment(f" {summary}")] if summary else []
        body = self._preview(source, room, theme) if show_source else []
        body += self._nested_lines(room, theme) + self._output_lines(room, theme)
        body += [clipped([Segment(note, theme.muted)], room) for note in self._image_notes]
        return [_ending_in(title, note, width), *beside(_INDENT, _INDENT, body, width)]

    @property
    def text(self) -> str:
        """What it says when unfolded, as it came and with no layout: for searching."""
        self._source = self._source or PreviewBlock.of(self.call)
        parts = [self.call.name, self._source.preview.details, self._source.preview.body]
        for nested in (*self._edits.values(), *self._calls.values()):
            parts.append(f"tools.{nested.name} {nested.summary}")
            parts += [nested.edit.preview.body] if nested.edit else []
            parts += nested.output.last()[1]
        parts += [kept(self.result.text)] if self.result else self._output.last()[1]
        return "\n".join(parts + self._image_notes)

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

    def _add(self, call: ToolCall, parent_id: str | None) -> _Nested:
        edit = PreviewBlock.of(call) if call.name in _EDITS else None
        self._call_count += 1
        parent = self._calls.get(parent_id or "")
        place = (*(parent.place if parent else ()), self._call_count)
        name = one_line(call.name, _SUMMARY)
        summary = summarise_call(call, _SUMMARY)
        nested = _Nested(name, summary, edit, parent, place)
        self._calls[call.id] = nested
        if len(self._calls) > _KEPT_CALLS:
            # One that still runs must be known when it finishes, or it would be counted twice.
            done = (key for key, old in self._calls.items() if old.outcome != "running")
            key = next(done, next(iter(self._calls)))
            if (oldest := self._calls.pop(key)).edit:
                self._edits[key] = oldest
            if len(self._edits) > _KEPT_EDITS:
                del self._edits[next(iter(self._edits))]
        return nested

    def _finish(self, call: ToolCall, result: ToolResult, parent_id: str | None) -> None:
        nested = self._calls.get(call.id) or self._add(call, parent_id)
        nested.outcome = result.outcome
        nested.output = Output()
        if result.outcome != "ok":
            nested.edit = None
            nested.output.feed(one_line(result.text, _SUMMARY))

    def _note(self, theme: Theme) -> Line:
        notes = [self._outcome] if self._outcome in ("denied", "interrupted") else []
        if self._started is not None:
            now = self._clock() if self._ended is None else self._ended
            notes += _duration(now - self._started)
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

    def _shown_calls(self) -> list[_Nested]:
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

    def _one_nested(self, nested: _Nested, width: int, theme: Theme) -> list[Line]:
        room = room_beside(_INDENT, width)
        start = [Segment("↳ ", theme.muted), Segment(f"tools.{nested.name}", theme.accent)]
        start += [Segment(f" {nested.summary}")] if nested.summary else []
        mark = _mark(nested.outcome, theme)
        title = _ending_in(start, [Segment(f" {mark.text[0]}", mark.style)], width)
        detail = self._preview(nested.edit, room, theme) if nested.edit else []
        output = nested.output
        for text in (output.last() if self.unfolded else output.last(_OUTPUT_ROWS))[1]:
            line = [Segment(text, theme.muted)]
            detail += wrap(line, room, words=False) if self.unfolded else [clipped(line, room)]
        return [title, *beside(_INDENT, _INDENT, detail, width)]

    def _output_lines(self, width: int, theme: Theme) -> list[Line]:
        output = self._output
        if self.result:
            output = Output()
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


def _mark(outcome: str, theme: Theme) -> Segment:
    return {
        "running": Segment("● ", theme.accent),
        "ok": Segment("✓ ", theme.success),
        "error": Segment("✗ ", theme.error),
    }.get(outcome, Segment("⊘ ", theme.warning))


def _hidden(count: int, noun: str, width: int, theme: Theme) -> list[Line]:
    if count <= 0:
        return []
    return [clipped([Segment(f"… {count:,} {noun}{'s' * (count > 1)}", theme.muted)], width)]


def _duration(seconds: float) -> list[str]:
    if seconds < 0.1:
        return []
    minutes, rest = divmod(int(seconds), 60)
    return [f"{minutes}m {rest:02}s" if minutes else f"{seconds:.1f}s"]
