"""What commands and the session have to say, for a front end that can show only text."""

import re

from generalist import core
from generalist.core import Event, sanitise
from generalist.core._internal import in_fence

_MARKUP = re.compile(r"[\\`*_\[\]<>|~]")
_NO_SCREEN = "That command is for the terminal's own screen."


def as_markdown(event: Event) -> str:
    """Empty for an event that has nothing to say."""
    match event:
        case core.TableShown(title, columns, rows, note):
            lines = [_row(columns), "|" + "---|" * len(columns), *map(_row, rows)]
            return "\n\n".join(filter(None, [_heading(title), "\n".join(lines), _escaped(note)]))
        case core.TextShown(title, text, format):
            language = "json" if format == "json" else ""
            body = text if format == "markdown" else in_fence(text, language)
            return sanitise(f"{_heading(title)}\n\n{body}".lstrip())
        case core.CopyRequested(text):
            return sanitise(in_fence(text, ""))
    return _escaped(as_plain_text(event))


def as_plain_text(event: Event) -> str:
    """Empty for an event that has nothing to say."""
    match event:
        case core.Notice(text) | core.CopyRequested(text):
            lines = [text]
        case core.TableShown(title, _, rows, note):
            lines = [title, *(" · ".join(filter(None, row)) for row in rows), note]
        case core.TextShown(title, text):
            lines = [title, text]
        case core.Retrying(error, delay=delay):
            lines = [f"Retrying in {delay:.0f} s. {error}"]
        case core.CompactionEnded(before, after) if after < before:
            lines = [f"Summarised older messages, from {before:,} tokens to {after:,}."]
        case core.DraftRestored(text):
            lines = ["This was not sent:", text]
        case core.ViewRequested() | core.ExitRequested():
            lines = [_NO_SCREEN]
        case _:
            lines = []
    return sanitise("\n".join(filter(None, lines)))


def _heading(title: str) -> str:
    return f"**{_escaped(title)}**" if title else ""


def _row(cells: tuple[str, ...]) -> str:
    return f"| {' | '.join(_escaped(' '.join(cell.split())) for cell in cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", sanitise(text))
