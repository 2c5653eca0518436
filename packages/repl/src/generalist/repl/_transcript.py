"""A session's events, as lines that are final and lines that may still change."""

from collections.abc import Sequence

from generalist import core, render
from generalist.core import Event, Message, Notice, SessionState
from generalist.render import Block, ColourSystem, Line, MarkdownStream, to_ansi
from generalist.render._internal import CallEvent, RunningBlocks, last_messages, terminal_size
from generalist.repl import _terminal as _terminal


class Scrollback:
    """Text on its way to the terminal's scrollback, where it can never be changed.

    It gathers output until `take`. Each piece comes with its `source`, which is any object, and
    a blank line is put wherever the source changes. With `margin` there is one before the first.
    """

    def __init__(self, *, margin: bool) -> None:
        self.theme = _terminal.theme()
        self.styled = _terminal.can_redraw()
        self._parts: list[str] = []
        self._source = object() if margin else None
        self._mid_line = False

    def show(self, block: Block, source: object = None) -> None:
        self.add(block.lines(terminal_size().columns, self.theme), source or block)

    def add(self, lines: Sequence[Line], source: object) -> None:
        colours: ColourSystem | None = "standard" if self.styled else None
        self.write(to_ansi(lines, colours), source)

    def write(self, text: str, source: object) -> None:
        """Add text that is already safe to show. It need not end its line."""
        if not self.continues(source):
            text = text.lstrip("\n")
        if not text:
            return
        if self._source is not None and not self.continues(source):
            self.end_line()
            self._parts.append("\n")
        self._parts.append(text)
        self._source = source
        self._mid_line = not text.endswith("\n")

    def continues(self, source: object) -> bool:
        return source is self._source

    def end_line(self, *, echoed: bool = False) -> None:
        """Finish an open line, unless the terminal has `echoed` an Enter, and so done that."""
        if self._mid_line and not echoed:
            self._parts.append("\n")
        self._mid_line = False

    def take(self) -> str:
        text = "".join(self._parts)
        self._parts = []
        return text


_RESUMED_MESSAGES = 40
_RESUMED_LINES = 200
_TODO_ROWS = 12
# Notices share one source, so that no blank line comes between two of them.
_NOTICES = object()
_UNAVAILABLE_VIEWS = {
    "selection": "The mouse is your terminal's: select and copy as usual.",
    "files": "Say what to look for: /search QUERY",
}


class ScrollbackTranscript:
    """Turns a session's events into text for the scrollback. All three line modes print with it.

    What is final comes from `take`, once. What may still change, which is the end of the answer and
    the running calls, comes from `open_lines`. Where stdout takes no styles, an answer passes
    through as the model wrote it. `unfold_key` is the key that calls `unfold`, if there is one.
    """

    def __init__(self, state: SessionState, scrollback: Scrollback, unfold_key: str = "") -> None:
        self._unfold_key = unfold_key
        self._turns_unfolded = 0
        self.scrollback = scrollback
        self._state = state
        self._answer: MarkdownStream | None = None
        self._calls = RunningBlocks(state)
        self._reasoning: list[str] = []
        self._shows_reasoning = False

    def feed(self, event: Event) -> None:
        if self._reasoning and not isinstance(event, core.ReasoningDelta):
            self._show(render.ReasoningBlock("".join(self._reasoning)))
            self._reasoning.clear()
        match event:
            case core.ReasoningDelta(text) if self._shows_reasoning:
                self._reasoning.append(text)
            case core.TextDelta(text):
                self._stream(text)
            case core.ToolStarted() | core.ToolOutput() | core.ToolFinished():
                self._show_call(event)
            case core.ConversationOpened(_, messages, summaries):
                self._reopen(messages, summaries)
            case core.PermissionAsked(_, request):
                self._show(render.PermissionBlock(request, choices=False))
            case _:
                self._show_event(event)
                self._change_view(event)

    def notify(self, notice: Notice) -> None:
        self._show(render.NoticeBlock(notice), _NOTICES)

    def show_todo(self, items: Sequence[core.TodoItem]) -> None:
        self._show(render.TodoBlock(items, _TODO_ROWS))

    def unfold(self) -> None:
        """Print the latest turn's calls in full. Each further time, print the turn before that."""
        turns: list[list[render.CallBlock]] = [[]]
        for block in render.transcript(self._state.messages):
            if type(block) is render.CallBlock:
                turns[-1].append(block)
            elif type(block) is render.PromptBlock and block.message.author == "user":
                turns.append([])
        turns = [calls for calls in turns if calls]
        if self._turns_unfolded >= len(turns):
            self.notify(Notice(f"There are no {'earlier ' if turns else ''}calls to show."))
            self._turns_unfolded = 0
            return
        self._turns_unfolded += 1
        which = "an earlier" if self._turns_unfolded > 1 else "the latest"
        self.notify(Notice(f"The calls of {which} turn, in full:"))
        for stored in turns[-self._turns_unfolded]:
            call = stored if stored.result else self._calls.blocks.get(stored.call.id)
            if call:
                call.unfolded = True
                self._show(call)
                call.unfolded = False

    def take(self) -> str:
        """What has become final since the last call, ready to be written."""
        self._add_final_lines()
        return self.scrollback.take()

    def open_lines(self) -> list[Line]:
        """The end of the answer and the running calls, as they look for now."""
        lines = self._answer.tail() if self._answer else []
        if lines and not self.scrollback.continues(self._answer):
            lines = [[], *lines]
        for call in self._calls.blocks.values():
            lines += [[], *call.lines(terminal_size().columns, self.scrollback.theme)]
        return lines

    def close(self) -> None:
        """Make final whatever is still open, because no more events will be drawn."""
        self._show_event(core.ReplyDiscarded("interrupted"))
        for block in self._calls.blocks.values():
            block.result = core.ToolResult(block.call.id, "", "interrupted")
            self._show(block)
        self._calls.blocks.clear()
        self.scrollback.end_line()

    def _show_event(self, event: Event) -> None:
        if isinstance(event, core.ReplyDiscarded) and self._answer is None:
            return  # None of that reply was shown, so there is nothing to take back.
        if isinstance(event, core.ReplyCommitted | core.ReplyDiscarded | core.TurnEnded):
            self._finish_answer()
        block = render.event_block(event)
        if block:
            self._show(block, _NOTICES if isinstance(block, render.NoticeBlock) else None)

    def _change_view(self, event: Event) -> None:
        match event:
            case core.ViewRequested("thinking", mode):
                self._shows_reasoning = mode != "off"
                self.notify(
                    Notice(f"Reasoning is {'hidden' if mode == 'off' else 'shown'} from now on.")
                )
            case core.ViewRequested(view) if view in _UNAVAILABLE_VIEWS:
                self.notify(Notice(_UNAVAILABLE_VIEWS[view]))

    def _show_call(self, event: CallEvent) -> None:
        block = self._calls.feed(event)
        if block:
            block.unfold_key = self._unfold_key
            self._turns_unfolded = 0
        # Outside a turn the call is a `!command`, whose output comes again as a prompt.
        if block and block.result and self._state.in_turn:
            self._show(block)

    def _stream(self, text: str) -> None:
        if self._answer is None:
            self._answer = MarkdownStream(terminal_size().columns, self.scrollback.theme)
        if self.scrollback.styled:
            self._answer.feed(text)
            # If all were left for the next frame, a fast answer would hold up the keys there.
            self._add_final_lines()
        else:
            self.scrollback.write(core.sanitise(text.replace("\r", "")), self._answer)

    def _add_final_lines(self) -> None:
        if self._answer:
            self._answer.resize(terminal_size().columns)
            self.scrollback.add(self._answer.take(), self._answer)

    def _finish_answer(self) -> None:
        if self._answer:
            self._add_final_lines()
            self.scrollback.add(self._answer.finish(), self._answer)
            self.scrollback.end_line()
        self._answer = None

    def _show(self, block: Block, source: object = None) -> None:
        self._add_final_lines()
        self.scrollback.show(block, source)

    def _reopen(self, messages: Sequence[Message], summaries: Sequence[core.TurnSummary]) -> None:
        self._turns_unfolded = 0
        last, summaries = last_messages(messages, summaries, _RESUMED_MESSAGES)
        blocks = render.transcript(last, summaries=summaries)
        lines: list[Line] = []
        while blocks and len(lines) < _RESUMED_LINES:
            block = blocks.pop()
            if type(block) is render.CallBlock:
                block.unfold_key = self._unfold_key
            lines[:0] = [[], *block.lines(terminal_size().columns, self.scrollback.theme)]
        if blocks or len(messages) > _RESUMED_MESSAGES or len(lines) > _RESUMED_LINES:
            self.notify(Notice(f"The end of {len(messages):,} messages. /export writes them all."))
        self.scrollback.add(lines[-_RESUMED_LINES:], object())
