"""What a list shows of a journal, learnt from its two ends alone."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import closing
from io import FileIO
from itertools import islice

from generalist.archive import _disk, _format
from generalist.archive._folder import OPEN, Item
from generalist.archive._scope import Scope
from generalist.core import AssistantMessage, QueueItem, StorageError, ToolResult, UserMessage
from generalist.core._internal import Entry, GoalSet, Retraction, Rewind, Stored, one_line

_TITLE_WIDTH = 72
_LINES = 100
_WINDOW = 8192


def glance(item: Item, scope: Scope) -> Stored:
    title = ""
    problem = ""
    live = False
    interrupted = False
    try:
        with _disk.explained("read", item.path), _disk.open_plain(item.path) as file:
            live = not item.is_save and _disk.is_owned(file)
            title = _title(file, item, scope)
            if not (item.is_save or live):
                interrupted = _ends_mid_turn(file, item) or item.path.with_suffix(OPEN).exists()
    except StorageError as error:
        problem = str(error)
    return Stored(
        item.id,
        title,
        item.stat.st_mtime,
        item.is_save,
        live,
        interrupted,
        problem,
        item.is_unattended,
    )


def _title(file: FileIO, item: Item, scope: Scope) -> str:
    number = 1
    fallback = ""
    try:
        with closing(open(file.fileno(), "rb", closefd=False)) as lines:
            numbered = enumerate((line.removeprefix(BOM_UTF8) for line in lines), 1)
            filled = ((at, line) for at, line in numbered if line.strip())
            number, line = next(filled, (1, b""))
            _format.check_header(line, scope)
            for number, line in islice(filled, _LINES):  # noqa: B007
                if not _format.whole_length(line):
                    break
                entry = _format.decode(line)
                if title := _subject(entry).strip():
                    return one_line(title, _TITLE_WIDTH)
                fallback = fallback or _hint(entry)
    except _format.Unreadable as problem:
        raise problem.at(item.path, number) from None
    return one_line(fallback, _TITLE_WIDTH)


def _subject(entry: Entry) -> str:
    if isinstance(entry, UserMessage) and entry.author == "user":
        return entry.text
    return entry.objective if isinstance(entry, GoalSet) else ""


def _hint(entry: Entry) -> str:
    if isinstance(entry, UserMessage) and entry.attachments:
        return entry.attachments[0].name
    return entry.text if isinstance(entry, QueueItem) else ""


def _ends_mid_turn(file: FileIO, item: Item) -> bool:
    try:
        for line in islice(_last_lines(file), _LINES):
            match _format.decode(line):
                case AssistantMessage() as reply:
                    return bool(reply.calls)
                case ToolResult(outcome=outcome):
                    return outcome != "denied"
                case UserMessage(author="user", text=text) if text:
                    return True
                case Retraction():
                    return True
                case Rewind(conversation=True):
                    return False
    except _format.Unreadable as problem:
        raise problem.at(item.path, None) from None
    return False


def _last_lines(file: FileIO) -> Iterator[bytes]:
    """The whole lines after the header, from the last one backwards."""
    size = os.fstat(file.fileno()).st_size
    start = size
    window = _WINDOW
    given = 0
    while start > 0:
        start = max(0, size - window)
        data = os.pread(file.fileno(), size - start, start).removeprefix(BOM_UTF8)
        # The first is the header, or only the end of a line.
        lines = data[: _format.whole_length(data)].lstrip().split(b"\n")[1:]
        lines = [line for line in reversed(lines) if line.strip()]
        yield from lines[given:]
        given = len(lines)
        window = window * 4
