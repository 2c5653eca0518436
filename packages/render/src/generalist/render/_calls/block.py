"""One tool call in a transcript."""

import time
from collections.abc import Callable

from rich.segment import Segment

from generalist.core import Event, ToolCall, ToolFinished, ToolOutput, ToolResult, ToolStarted
from generalist.core._internal import one_line, summarise_call
from generalist.render._calls.changes import diff_rows
from generalist.render._calls.finished import script_entries, tool_entries
from generalist.render._calls.nested import NestedCalls, latest_output, with_last_line
from generalist.render._calls.output import Output, OutputTail
from generalist.render._calls.words import INDENT, Entry, View, format_minutes, outcome_mark
from generalist.render._diff import DiffBlock
from generalist.render._lines import BOLD, Block, Line, Theme
from generalist.render._picture import PictureBlock
from generalist.render._preview import PreviewBlock
from generalist.render._wrap import Margin, beside, clean_line, clean_lines, clipped, hang, measure

_LONGEST_SUMMARY = 200
_LONGEST_QUOTED_SCRIPT = 50
# How much the folded form shows.
_SOURCE_LINES = 4
_DIFF_ROWS = 20


class CallBlock(Block):
    """A call that the model made. `feed` it events, or give it the `result` that was stored.

    While it runs it shows what it is doing, and afterwards what it did. `unfolded` adds its source
    and its output. `unfold_key` is named wherever lines are left out.
    With `names_tools`, the tool behind each step of a script is named at the right edge.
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
        self.unfold_key = ""
        self.names_tools = False
        self._clock = clock
        self._started: float | None = None
        self._source: PreviewBlock | None = None
        self._output = OutputTail()
        self._nested = NestedCalls()

    def count_from(self, started: float) -> None:
        """Say when the call began, if that was before its `ToolStarted` came here."""
        self._started = started

    def feed(self, event: Event) -> bool:
        """Take any event. Returns whether it was about this call or one nested in it."""
        match event:
            case ToolOutput(call_id, text) if call_id == self.call.id:
                self._output.feed(text)
            case ToolOutput(call_id, text) if self._nested.knows(call_id):
                self._nested.print(call_id, text)
            case ToolStarted(call, None) if call.id == self.call.id:
                self._started = self._clock()
            case ToolFinished(call, result, None) if call.id == self.call.id:
                self.result = result
                self._output = OutputTail()
                if result.effects:
                    self._nested = NestedCalls()
            case ToolStarted(call, parent) if self._owns(parent):
                self._nested.start(call, parent)
            case ToolFinished(call, result, parent) if self._owns(parent):
                self._nested.finish(call, result, parent)
            case _:
                return False
        return True

    def lines(self, width: int, theme: Theme) -> list[Line]:
        view = View(width, theme, self.unfolded, self.unfold_key).beside(INDENT)
        entries = self._finished(self.result, view) if self.result else [self._running(view)]
        lines = []
        for entry in entries:
            title = hang([entry.mark], INDENT, entry.title, width)
            if self.names_tools and self._is_script and entry.tool:
                title[-1] = _with_tool(title[-1], entry.tool, width, theme)
            lines += title
            lines += beside(INDENT, INDENT, entry.rows, width)
        for image in self.result.images if self.result else ():
            lines += beside(INDENT, INDENT, PictureBlock(image).lines(view.width, theme), width)
        return lines

    def headline(self, width: int, theme: Theme) -> Line:
        """One row for the whole call: its last step that failed, or else its last step."""
        view = View(width, theme, False, "")
        entries = self._finished(self.result, view) if self.result else [self._running(view)]
        failed = [entry for entry in entries if entry.mark == outcome_mark("error", theme)]
        entry = (failed or entries)[-1]
        return clipped([entry.mark, *entry.title], width)

    @property
    def text(self) -> str:
        """What it says when unfolded, as it came and with no layout: for searching."""
        preview = self._input().preview
        parts = [self.call.name]
        if self.result and (effects := self.result.effects):
            for step in effects.steps:
                parts += [step.subject, step.output] if self._is_script else []
            for file in effects.files:
                parts += [file.path, *(line[1:] for hunk in file.hunks for line in hunk.lines)]
        parts += [preview.details, preview.body, *self._nested.texts()]
        parts += [self.result.text] if self.result else self._output.last()[1]
        return "\n".join(parts + self._image_notes)

    @property
    def doing(self) -> str:
        """One safe line that says what a running call is doing now."""
        if self._is_script:
            now = self._nested.in_hand or "".join(self._output.last(1)[1])
            return f"Running Python: {now}".removesuffix(": ").rstrip()
        name = one_line(self.call.name, _LONGEST_SUMMARY)
        return "Running " + with_last_line(f"{name} {_subject(self.call)}".rstrip(), self._output)

    def _input(self) -> PreviewBlock:
        """It is made on first use, because most calls of a long transcript are never drawn."""
        if self._source is None:
            self._source = PreviewBlock.of(self.call)
        return self._source

    @property
    def _is_script(self) -> bool:
        return self._input().preview.kind == "python"

    @property
    def _image_notes(self) -> list[str]:
        return [clean_line(str(image)) for image in self.result.images] if self.result else []

    @property
    def _is_quotable(self) -> bool:
        code = self._input().preview.body.strip()
        return 0 < len(code) <= _LONGEST_QUOTED_SCRIPT and "\n" not in code

    def _owns(self, parent: str | None) -> bool:
        return parent == self.call.id or self._nested.knows(parent)

    def _about(self, theme: Theme, *, quote: bool) -> Line:
        """What tells a script from its neighbours: its stated reason, or all of a short one."""
        preview = self._input().preview
        code = preview.body.strip()
        if reason := clean_line(preview.reason):
            return [Segment(f" · {reason}", theme.muted)]
        if quote and self._is_quotable:
            return [Segment(" · ", theme.muted), Segment(clean_line(code), theme.accent)]
        return []

    def _running(self, view: View) -> Entry:
        theme = view.theme
        rows: list[Line] = []
        if self._is_script:
            about = self._about(theme, quote=not self._nested.count)
            title = [Segment("Running Python", BOLD), *about]
            if not (about or self._nested.count):
                rows = self._start_of_source(view)
        else:
            name = "" if self.call.name == "bash" else one_line(self.call.name, _LONGEST_SUMMARY)
            title = [Segment(f"Running {name}".rstrip(), BOLD)]
            if summary := _subject(self.call):
                title.append(Segment(f" {summary}", theme.accent))
        if view.unfolded:
            rows = self._input().lines(view.width, theme)
        if self._started is not None:
            title += _time_note(self._clock() - self._started, theme)
        rows += self._nested.rows(view) + latest_output(self._output, view)
        return Entry(outcome_mark("running", theme), title, rows)

    def _finished(self, result: ToolResult, view: View) -> list[Entry]:
        source = self._input()
        effects = result.effects
        if self._is_script:
            about = self._about(view.theme, quote=not (effects and effects.steps))
            entries = script_entries(source.preview.body, about, result, view)
            if result.outcome == "denied" and not (effects or view.unfolded or self._is_quotable):
                entries[0].rows[:0] = self._start_of_source(view)
        else:
            entries = tool_entries(self.call, result, view)
        if effects:
            last_command = (entry for entry in reversed(entries) if entry.title[0].text == "Ran ")
            next(last_command, entries[-1]).title += _time_note(effects.seconds, view.theme)
        # Calls are still held only if the result does not tell of them.
        entries[-1].rows[:0] = self._nested.rows(view)
        if view.unfolded:
            return entries + self._in_full(result, view)
        if (
            source.preview.kind == "diff"
            and result.outcome == "ok"
            and not (effects and effects.files)
        ):
            entries[0].rows[:0] = diff_rows(
                DiffBlock(source.preview.body, source.path), _DIFF_ROWS, view
            )
        return entries

    def _in_full(self, result: ToolResult, view: View) -> list[Entry]:
        muted = view.theme.muted
        source = self._input()
        title = [Segment("Source" if self._is_script else "Input", muted)]
        entries = [Entry(INDENT[0], title, source.lines(view.width, view.theme))]
        # The entry for a command or a failure already has all of its output.
        if self._is_script or (self.call.name != "bash" and result.outcome == "ok"):
            rows = Output.of(result.text, whole=True).rows((), view)
            entries.append(Entry(INDENT[0], [Segment("Output", muted)], rows))
        return entries

    def _start_of_source(self, view: View) -> list[Line]:
        source = self._input()
        body = source.preview.body
        texts = body.split("\n", _SOURCE_LINES)[:_SOURCE_LINES]
        start = [clean_lines(text[: 4 * view.width])[0] for text in texts]
        lines = [row for rows in source.wrapped(start, view.width, view.theme) for row in rows]
        return lines + view.left_out(body.count("\n") + 1 - _SOURCE_LINES, "more line")


def _subject(call: ToolCall) -> str:
    """The first line of a question or a task reads better than the JSON of its arguments."""
    for name in ("question", "task", "prompt", "query", "url"):
        if isinstance(text := call.arguments.get(name), str):
            return one_line(text.strip().partition("\n")[0], _LONGEST_SUMMARY)
    return summarise_call(call, _LONGEST_SUMMARY)


def _with_tool(row: Line, tool: str, width: int, theme: Theme) -> Line:
    """The row with the tool's name at the right edge, if there is room for it."""
    name = f"↳ tools.{one_line(tool, _LONGEST_SUMMARY)}"
    gap = width - measure([*row, Segment(name)])
    return [*row, Margin(" " * gap + name, theme.muted)] if gap >= 2 else row


def _time_note(seconds: float, theme: Theme) -> Line:
    """Less than a second is not worth reading."""
    return [Segment(f" · {format_minutes(seconds)}", theme.muted)] if seconds >= 1 else []
