"""The pieces of a transcript, apart from tool calls."""

from dataclasses import dataclass

from rich.segment import Segment

from generalist.core import Attachment, Notice, Preview, TableShown, TextShown, UserMessage
from generalist.render._calls.output import Output
from generalist.render._calls.preview import PreviewBlock
from generalist.render._grid import Grid
from generalist.render._lines import BOLD, Block, Line
from generalist.render._markdown.stream import MarkdownStream
from generalist.render._theme import Theme
from generalist.render._wrap import clean_line, hang, marked, paragraph

_INDENT = [Segment("  ")]


@dataclass(frozen=True, slots=True)
class MarkdownBlock(Block):
    """An answer. Its lines are those that a `MarkdownStream` gives for the same text."""

    text: str

    def lines(self, width: int, theme: Theme) -> list[Line]:
        stream = MarkdownStream(width, theme)
        stream.feed(self.text)
        return stream.finish()


@dataclass(frozen=True, slots=True)
class ReasoningBlock(Block):
    """The model's thinking, muted and behind a bar."""

    text: str

    def lines(self, width: int, theme: Theme) -> list[Line]:
        stream = MarkdownStream(width, theme, reasoning=True)
        stream.feed(self.text)
        return stream.finish()


@dataclass(frozen=True, slots=True)
class PromptBlock(Block):
    """What the user typed, what they attached and the output of their `!` commands.

    A host note is shown by its label, and has no lines without one.
    """

    message: UserMessage

    def lines(self, width: int, theme: Theme) -> list[Line]:
        message = self.message
        lines = []
        if message.author == "host":
            if message.label:
                lines = marked(Segment("· ", theme.muted), message.label, theme.muted, width)
        elif message.text.strip():
            lines = marked(Segment("\u203a ", theme.accent + BOLD), message.text, BOLD, width)
        for attachment in message.attachments:
            lines += _attachment(attachment, width, theme)
        for image in message.images:
            lines += marked(Segment("  @ ", theme.muted), str(image), theme.muted, width)
        return lines


@dataclass(frozen=True, slots=True)
class NoticeBlock(Block):
    """A notice, with a mark that tells its level without colour."""

    notice: Notice

    def lines(self, width: int, theme: Theme) -> list[Line]:
        mark, style = {
            "info": ("· ", theme.muted),
            "warning": ("! ", theme.warning),
            "error": ("✗ ", theme.error),
        }[self.notice.level]
        return marked(Segment(mark, style), self.notice.text, style, width)


@dataclass(frozen=True, slots=True)
class TableBlock(Block):
    """A command's table. Where its columns do not fit, each row is stacked."""

    table: TableShown

    def lines(self, width: int, theme: Theme) -> list[Line]:
        table = self.table
        lines = paragraph(table.title, theme.accent + BOLD, width)
        if count := max(map(len, table.rows), default=0):
            count = max(count, len(table.columns))
            header, *rows = (
                [[Segment(clean_line(cell))] for cell in (*row, *[""] * (count - len(row)))]
                for row in (table.columns, *table.rows)
            )
            lines += Grid(header, rows, width, theme).opening()
        return lines + paragraph(table.note, theme.muted, width)


@dataclass(frozen=True, slots=True)
class TextBlock(Block):
    """A command's text, under its title."""

    shown: TextShown

    def lines(self, width: int, theme: Theme) -> list[Line]:
        title = paragraph(self.shown.title, theme.accent + BOLD, width)
        text = self.shown.text
        match self.shown.format:
            case "markdown":
                return title + MarkdownBlock(text).lines(width, theme)
            case "json":
                return title + PreviewBlock(Preview("json", text.rstrip())).lines(width, theme)
            case _:
                return title + paragraph(text, None, width)


def _attachment(attachment: Attachment, width: int, theme: Theme) -> list[Line]:
    if attachment.kind == "file":
        return marked(Segment("  @ ", theme.muted), attachment.name, theme.muted, width)
    lines = marked(Segment("! ", theme.accent + BOLD), attachment.name, BOLD, width)
    output = Output()
    output.feed(attachment.text)
    hidden, texts = output.last()
    for text in [f"… {hidden:,} earlier lines", *texts] if hidden else texts:
        lines += hang(_INDENT, _INDENT, [Segment(text)] if text else [], width, words=False)
    return lines
