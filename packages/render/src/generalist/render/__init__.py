"""How Markdown, source, diffs, tables and transcripts look, as lines for any front end."""

from generalist.render._blocks import (
    MarkdownBlock,
    NoticeBlock,
    PromptBlock,
    ReasoningBlock,
    TableBlock,
    TextBlock,
)
from generalist.render._calls.call import CallBlock
from generalist.render._calls.preview import PermissionBlock, PreviewBlock
from generalist.render._editor import edit_text
from generalist.render._lines import Block, ColourSystem, Line, fit, to_ansi
from generalist.render._markdown.parts import MarkdownPart, MarkdownParts
from generalist.render._markdown.stream import MarkdownStream
from generalist.render._theme import ANSI, DARK, LIGHT, MONO, Theme
from generalist.render._todo import TodoBlock
from generalist.render._transcript import event_block, transcript

__all__ = [
    "ANSI",
    "DARK",
    "LIGHT",
    "MONO",
    "Block",
    "CallBlock",
    "ColourSystem",
    "Line",
    "MarkdownBlock",
    "MarkdownPart",
    "MarkdownParts",
    "MarkdownStream",
    "NoticeBlock",
    "PermissionBlock",
    "PreviewBlock",
    "PromptBlock",
    "ReasoningBlock",
    "TableBlock",
    "TextBlock",
    "Theme",
    "TodoBlock",
    "edit_text",
    "event_block",
    "fit",
    "to_ansi",
    "transcript",
]
