"""A session's events, as lines that are final and lines that may still change."""

from collections.abc import Sequence

from generalist import core, render
from generalist.core import Event, Message, Notice
from generalist.render import Block, CallBlock, Line, MarkdownStream
from generalist.repl import _look
from generalist.repl._scrollback import Scrollback

_RESUMED_MESSAGES = 40
_RESUMED_LINES = 200
_TODO_ROWS = 12
_REMARKS = object()
_INSTEAD = {
    "selection": "The mouse is your terminal's: select and copy as usual.",
    "files": "Say what to look for: /search QUERY",
}


class Transcript:
    """Where stdout takes no styles, an answer passes through as the model wrote it."""

    def __init__(self, scrollback: Scrollback) -> None:
        self.scrollback = scrollback
        self._answer: MarkdownStream | None = None
        self._calls: dict[str, CallBlock] = {}
        self._thoughts: list[str] = []
        self._in_turn = False
        self._shows_reasoning = False

    def feed(self, event: Event) -> None:
        if self._thoughts and not isinstance(event, core.ReasoningDelta):
            self._show(render.ReasoningBlock("".join(self._thoughts)))
            self._thoughts.clear()
        match event:
            case core.ReasoningDelta(text) if self._shows_reasoning:
                self._thoughts.append(text)
            case core.TextDelta(text):
                self._stream(text)
            case core.ToolStarted() | core.ToolOutput() | core.ToolFinished():
                self._follow_call(event)
            case core.ConversationOpened(_, messages):
                self._reopen(messages)
            case core.PermissionAsked(_, request):
                self._show(render.PermissionBlock(request, choices=False))
            case _:
                self._follow_turn(event)
                self._follow_view(event)

    def remark(self, notice: Notice) -> None:
        self._show(render.NoticeBlock(notice), _REMARKS)

    @property
    def in_call(self) -> bool:
        return bool(self._calls)

    def show_todo(self, items: Sequence[core.TodoItem]) -> None:
        self._show(render.TodoBlock(items, _TODO_ROWS))

    def take(self) -> str:
        """What has become final since the last call, ready to be written."""
        self._settle()
        return self.scrollback.take()

    def open_lines(self) -> list[Line]:
        """The end of the answer and the running calls, as they look for now."""
        lines = self._answer.tail() if self._answer else []
        if lines and not self.scrollback.continues(self._answer):
            lines = [[], *lines]
        for call in self._calls.values():
            lines += [[], *call.lines(_look.size().columns, self.scrollback.theme)]
        return lines

    def close(self) -> None:
        """Make final whatever is still open, because no more events will be drawn."""
        self._follow_turn(core.ReplyDiscarded("interrupted"))
        for block in self._calls.values():
            block.result = core.ToolResult(block.call.id, "", "interrupted")
            self._show(block)
        self._calls.clear()
        self.scrollback.end_line()

    def _follow_turn(self, event: Event) -> None:
        match event:
            case core.TurnStarted():
                self._in_turn = True
            case core.ReplyDiscarded() if self._answer is None:
                return
            case core.ReplyCommitted() | core.ReplyDiscarded():
                self._finish_answer()
            case core.TurnEnded():
                self._in_turn = False
                self._finish_answer()
        if block := render.event_block(event):
            self._show(block, _REMARKS if isinstance(block, render.NoticeBlock) else None)

    def _follow_view(self, event: Event) -> None:
        match event:
            case core.ViewRequested("thinking", mode):
                self._shows_reasoning = mode != "off"
                self.remark(
                    Notice(f"Reasoning is {'hidden' if mode == 'off' else 'shown'} from now on.")
                )
            case core.ViewRequested(view) if view in _INSTEAD:
                self.remark(Notice(_INSTEAD[view]))

    def _follow_call(self, event: core.ToolStarted | core.ToolOutput | core.ToolFinished) -> None:
        outermost = None if isinstance(event, core.ToolOutput) or event.parent_id else event.call
        if outermost and outermost.id not in self._calls:
            self._calls[outermost.id] = CallBlock(outermost)
        for block in self._calls.values():
            block.feed(event)
        if outermost and isinstance(event, core.ToolFinished):
            block = self._calls.pop(outermost.id)
            if self._in_turn:  # the output of a `!command` comes again, as a prompt
                self._show(block)

    def _stream(self, text: str) -> None:
        if self._answer is None:
            self._answer = MarkdownStream(_look.size().columns, self.scrollback.theme)
        if self.scrollback.styled:
            self._answer.feed(text)
        else:
            self.scrollback.write(core.sanitise(text.replace("\r", "")), self._answer)

    def _settle(self) -> None:
        if self._answer:
            self._answer.resize(_look.size().columns)
            self.scrollback.add(self._answer.take(), self._answer)

    def _finish_answer(self) -> None:
        if self._answer:
            self._settle()
            self.scrollback.add(self._answer.finish(), self._answer)
            self.scrollback.end_line()
        self._answer = None

    def _show(self, block: Block, source: object = None) -> None:
        self._settle()
        self.scrollback.show(block, source)

    def _reopen(self, messages: Sequence[Message]) -> None:
        blocks = render.transcript(messages[-_RESUMED_MESSAGES:])
        lines: list[Line] = []
        while blocks and len(lines) < _RESUMED_LINES:
            block = blocks.pop()
            lines[:0] = [[], *block.lines(_look.size().columns, self.scrollback.theme)]
        if blocks or len(messages) > _RESUMED_MESSAGES or len(lines) > _RESUMED_LINES:
            self.remark(Notice(f"The end of {len(messages):,} messages. /export writes them all."))
        self.scrollback.add(lines[-_RESUMED_LINES:], object())
