"""The things that a transcript holds. Making one lays nothing out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from generalist import render
from generalist.core import Notice
from generalist.render import Block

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
    """What is laid out at one time: the entry's text from `start` to that of the next piece."""

    start: int
    block: Block


class Entry:
    """One block, laid out whole."""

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

    def passages(self) -> Sequence[tuple[int, str]]:
        """The text that it shows, each stretch with its offset."""
        return [(0, _text_of(self.block))]


class Prose(Entry):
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

    def passages(self) -> Sequence[tuple[int, str]]:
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


def entry_for(block: Block) -> Entry:
    # Not isinstance, which is slow for subclasses of a protocol.
    if type(block) is render.MarkdownBlock or type(block) is render.ReasoningBlock:
        return Prose(block)
    return Entry(block)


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
