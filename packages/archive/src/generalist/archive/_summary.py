"""What a list shows of a journal, learnt from its two ends alone."""

import os
from collections.abc import Iterator
from contextlib import closing
from io import FileIO
from itertools import islice

from generalist.archive import _disk, _format
from generalist.archive._folder import OPEN, StoredFile
from generalist.archive._scope import Scope
from generalist.core import AssistantMessage, QueueItem, StorageError, ToolResult, UserMessage
from generalist.core._internal import Entry, Retraction, Rewind, Stored, as_title, subject_of
from generalist.host.files import open_private
from generalist.host.locks import is_locked

_MOST_LINES = 100
_FIRST_READ_BYTES = 8192


def summarise(item: StoredFile, scope: Scope) -> Stored:
    """A journal's title and state. Damage is reported in the result, and never raised."""
    title = ""
    problem = ""
    live = False
    interrupted = False
    try:
        with _disk.explained("read", item.path), open_private(item.path) as file:
            live = not item.is_save and is_locked(file)
            title = _title(file, item, scope)
            if not (item.is_save or live):
                interrupted = _ends_mid_turn(file, item) or item.path.with_suffix(OPEN).exists()
    except StorageError as error:
        problem = str(error)
    name = item.name
    return Stored(
        item.id,
        name or title,
        item.stat.st_mtime,
        item.is_save,
        live,
        interrupted,
        problem,
        item.is_unattended,
        name,
    )


def _title(file: FileIO, item: StoredFile, scope: Scope) -> str:
    number = 1
    fallback = ""
    try:
        with closing(open(file.fileno(), "rb", closefd=False)) as lines:
            lines.seek(_start_of_text(file))
            filled = ((at, line) for at, line in enumerate(lines, 1) if line.strip())
            number, line = next(filled, (1, b""))
            _format.check_header(line, scope)
            for number, line in islice(filled, _MOST_LINES):  # noqa: B007
                if not _format.whole_length(line):
                    break
                entry = _format.decode(line)
                if title := as_title(subject_of(entry)):
                    return title
                fallback = fallback or _fallback_title(entry)
    except _format.UnreadableLine as problem:
        raise problem.at(item.path, number) from None
    return as_title(fallback)


def _fallback_title(entry: Entry) -> str:
    if isinstance(entry, UserMessage) and entry.attachments:
        return entry.attachments[0].name
    return entry.text if isinstance(entry, QueueItem) else ""


def _ends_mid_turn(file: FileIO, item: StoredFile) -> bool:
    try:
        for line in islice(last_lines(file), _MOST_LINES):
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
    except _format.UnreadableLine as problem:
        raise problem.at(item.path, None) from None
    return False


def last_lines(file: FileIO) -> Iterator[bytes]:
    """The whole lines after the header, from the last one backwards."""
    size = os.fstat(file.fileno()).st_size
    first = _start_of_text(file)
    start = size
    window = _FIRST_READ_BYTES
    given = 0
    while start > first:
        start = max(first, size - window)
        data = os.pread(file.fileno(), size - start, start)
        # The first is the header, or only the end of a line.
        lines = data[: _format.whole_length(data)].lstrip().split(b"\n")[1:]
        lines = [line for line in reversed(lines) if line.strip()]
        yield from lines[given:]
        given = len(lines)
        window = window * 4


def _start_of_text(file: FileIO) -> int:
    return _format.start_of_text(os.pread(file.fileno(), 8, 0))
