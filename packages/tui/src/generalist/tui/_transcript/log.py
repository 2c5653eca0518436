"""A session's events, as a list of items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from rich.segment import Segment
from rich.style import Style

from generalist import core, render
from generalist.core import Event, Notice
from generalist.render import Block, Line, Theme
from generalist.render._internal import CallEvent, RunningBlocks, last_messages
from generalist.tui._function_keys import advertised

_TITLE = "What shall we work on?"


class Welcome(Block):
    """What an empty transcript shows."""

    def lines(self, width: int, theme: Theme) -> list[Line]:
        lines: list[Line] = [[Segment(f"  {_TITLE}", Style(bold=True))], []]
        hints = {
            "/": "lists the commands",
            "@": "attaches a file",
            advertised("F1"): "shows every key",
        }
        room = max(map(len, hints)) + 2
        for key, hint in hints.items():
            lines.append([Segment(f"  {key:<{room}}", theme.accent), Segment(hint, theme.muted)])
        return lines if width >= max(map(Segment.get_line_length, lines)) else []


Kind: TypeAlias = Literal["you", "answer", "reasoning", "tool", "notice", "command"]

DISPLAY_CAP = 64 * 1024
_NOTE_ROOM = 200
_KINDS: dict[type, Kind] = {
    render.PromptBlock: "you",
    render.MarkdownBlock: "answer",
    render.ReasoningBlock: "reasoning",
    render.CallBlock: "tool",
    render.NoticeBlock: "notice",
}


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """What is laid out at one time: the item's text from `start` to that of the next piece."""

    start: int
    block: Block


class TranscriptItem:
    """One thing in the transcript, such as a prompt or a call. Making one lays nothing out."""

    __slots__ = ("_pieces", "block", "hidden", "kind")

    def __init__(self, block: Block) -> None:
        self.block = block
        self.hidden = False
        self.kind = _KINDS.get(type(block), "command")
        if type(block) is render.PromptBlock and block.message.author == "host":
            self.kind = "notice"
        self._pieces: list[Piece] = []

    def pieces(self) -> Sequence[Piece]:
        """One or more, in order. A piece is a new object whenever its look has changed."""
        self._pieces = self._pieces or [Piece(0, self.block)]
        return self._pieces

    def changed(self) -> None:
        self._pieces = []

    def searchable_texts(self) -> Sequence[tuple[int, str]]:
        """The text that it shows, each stretch with its offset."""
        return [(0, _text_of(self.block))]


class MarkdownItem(TranscriptItem):
    """An answer or reasoning, which can be long and can still be arriving."""

    __slots__ = ("_committed", "_fragments", "_open", "_parts", "_read")

    def __init__(self, block: render.MarkdownBlock | render.ReasoningBlock) -> None:
        super().__init__(block)
        self._fragments = [block.text]
        self._parts: render.MarkdownParts | None = None
        self._read = 0
        self._open = False
        self._committed = True

    def feed(self, text: str) -> None:
        self._open = True
        self._fragments.append(text)

    def close(self, *, committed: bool) -> None:
        self._open = False
        self._committed = committed
        read = self._fragments[: self._read]
        unread = self._fragments[self._read :]
        self._fragments = ["".join(read), "".join(unread)]
        self._read = 1

    def pieces(self) -> Sequence[Piece]:
        if self._read < len(self._fragments):
            self._parts = self._parts or render.MarkdownParts(reasoning=self.kind == "reasoning")
            self._parts.feed("".join(self._fragments[self._read :]))
            self._read = len(self._fragments)
            parts = self._parts.parts()
            del self._pieces[-1:]
            self._pieces += (Piece(part.start, part) for part in parts[len(self._pieces) :])
            if not self._open:
                self._parts = None
                self._cap(parts[-1].start + len(parts[-1].text))
        return self._pieces

    def searchable_texts(self) -> Sequence[tuple[int, str]]:
        text = "".join(self._fragments).replace("\r\n", "\n").removesuffix("\r")
        if self._open or len(text) <= DISPLAY_CAP:
            return [(0, text)]
        pieces = self.pieces()
        gap = next(n for n, p in enumerate(pieces) if isinstance(p.block, render.NoticeBlock))
        tail = pieces[gap + 1].start
        return [(0, text[: pieces[gap].start]), (tail, text[tail:])]

    def _cap(self, length: int) -> None:
        if length <= DISPLAY_CAP:
            return
        half = (DISPLAY_CAP - _NOTE_ROOM) // 2
        pieces = self._pieces
        *head, cut = (piece for piece in pieces if piece.start <= half)
        tail = [piece for piece in pieces if piece.start >= length - half]
        note = f"{tail[0].start - cut.start:,} characters are not shown here."
        if self._committed:
            what = "reasoning" if self.kind == "reasoning" else "last"
            note += f" /copy {what} copies the latest {self.kind} whole."
        self._pieces = [*head, Piece(cut.start, render.NoticeBlock(Notice(note, "warning"))), *tail]


def item_for(block: Block) -> TranscriptItem:
    # Not isinstance, which is slow for subclasses of a protocol.
    if type(block) is render.MarkdownBlock or type(block) is render.ReasoningBlock:
        return MarkdownItem(block)
    return TranscriptItem(block)


def _text_of(block: Block) -> str:
    match block:
        case render.CallBlock():
            return block.text
        case render.NoticeBlock(notice):
            return notice.text
        case render.PromptBlock(message):
            parts = [message.text if message.author == "user" else message.label]
            for attached in message.attachments:
                parts += [attached.name, attached.text if attached.kind == "output" else ""]
            return "\n".join(parts)
        case render.TextBlock(shown):
            return f"{shown.title}\n{shown.text}"
        case render.TableBlock(table):
            rows = map("  ".join, (table.columns, *table.rows))
            return "\n".join([table.title, *rows, table.note])
    return ""


Thinking: TypeAlias = Literal["full", "current", "off"]

_FIRST_FRAME_MESSAGES = 100
_COMPACTING = render.NoticeBlock(core.Notice("Summarising older messages…"))


class TranscriptLog:
    """All that the transcript holds, in order, built from a session's events.

    Items are hidden and never removed, so an index names one until the log is reopened.
    """

    def __init__(self, state: core.SessionState | None = None) -> None:
        self._state = state
        self.thinking: Thinking = "current"
        if state and not state.started:
            # A frame may come before the session announces its conversation. It shows the end too.
            self.reopen(*last_messages(state.messages, state.summaries, _FIRST_FRAME_MESSAGES))
        else:
            self.reopen(())

    def reopen(
        self, messages: Sequence[core.Message], summaries: Sequence[core.TurnSummary] = ()
    ) -> None:
        self.items = [TranscriptItem(Welcome())]
        self.running: dict[str, TranscriptItem] = {}
        self._calls = RunningBlocks(self._state)
        self._answer: MarkdownItem | None = None
        self._reasoning: MarkdownItem | None = None
        self._compacting: TranscriptItem | None = None
        self._in_turn = False
        self._latest_prompt = 0
        for block in render.transcript(messages, reasoning=True, summaries=summaries):
            self._add(item_for(block))

    def shows(self, index: int) -> bool:
        item = self.items[index]
        if item.kind == "reasoning" and self.thinking != "full":
            return self.thinking == "current" and index > self._latest_prompt
        return not item.hidden

    def feed(self, event: Event) -> bool:
        """Returns whether there is anything new to draw."""
        match event:
            case core.TextDelta(text):
                self._answer = self._answer or self._add_markdown(render.MarkdownBlock(""))
                self._answer.feed(text)
            case core.ReasoningDelta(text):
                self._reasoning = self._reasoning or self._add_markdown(render.ReasoningBlock(""))
                self._reasoning.feed(text)
            case core.ToolStarted() | core.ToolOutput() | core.ToolFinished():
                self._show_call(event)
            case _:
                return self._show_event(event)
        return True

    def _show_event(self, event: Event) -> bool:
        block = render.event_block(event)
        match event:
            case core.TurnStarted():
                self._in_turn = True
            case core.ReplyCommitted():
                self._end_reply(committed=True)
            case core.ReplyDiscarded():
                if not (self._answer or (self._reasoning and self.thinking != "off")):
                    block = None
                self._end_reply(committed=False)
            case core.CompactionStarted():
                self._compacting = self._add(TranscriptItem(_COMPACTING))
            case core.CompactionEnded():
                self._end_compaction()
            case core.TurnEnded():
                self._in_turn = False
                self._end_reply(committed=False)
                self._end_compaction()
            case _ if block is None:
                return False
        if block:
            self._add(TranscriptItem(block), command=isinstance(event, core.CommandStarted))
        return True

    def _show_call(self, event: CallEvent) -> None:
        block = self._calls.feed(event)
        if block is None:
            return
        call_id = block.call.id
        if call_id not in self.running:
            self.running[call_id] = self._add(TranscriptItem(block))
        self.running[call_id].changed()
        if block.result:
            # Outside a turn the call is a `!command`, whose output comes again as a prompt.
            self.running.pop(call_id).hidden = not self._in_turn

    def _end_reply(self, *, committed: bool) -> None:
        for markdown in filter(None, (self._reasoning, self._answer)):
            markdown.close(committed=committed)
        self._answer = None
        self._reasoning = None

    def _end_compaction(self) -> None:
        if self._compacting:
            self._compacting.hidden = True
            self._compacting = None

    def _add_markdown(self, block: render.MarkdownBlock | render.ReasoningBlock) -> MarkdownItem:
        item = MarkdownItem(block)
        self._add(item)
        return item

    def _add(self, item: TranscriptItem, *, command: bool = False) -> TranscriptItem:
        if item.kind == "you" and not command:
            self._latest_prompt = len(self.items)
        if item.kind != "notice":
            self.items[0].hidden = True
        self.items.append(item)
        return item
