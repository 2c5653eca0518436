"""The last messages of a long journal, to look at while all of it is read and checked."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from generalist.archive import _format
from generalist.archive._folder import ScopeFolder
from generalist.archive._scope import Scope
from generalist.archive._summary import last_lines
from generalist.core import Message, StorageError, TurnSummary
from generalist.core._internal import Entry, Redo, Rewind, TurnClosed
from generalist.host.files import open_private

# A smaller journal is read whole in less time than a frame takes.
_LONG_BYTES = 512 << 10
_MOST_ENTRIES = 100
_LONGEST_HEADER = 64 << 10


class Ending(NamedTuple):
    """Each summary's `after` counts only these messages."""

    messages: list[Message]
    summaries: list[TurnSummary]


def ending_of(history_folder: Path, scope: Scope, reference: str) -> Ending | None:
    """How a long conversation ends, if its last lines alone tell that. It blocks.

    This is only for showing. It claims nothing, and leaves every problem for resuming to report.
    """
    with suppress(OSError, StorageError, _format.UnreadableLine):
        item = ScopeFolder(history_folder, scope).resolve(reference)
        if item.stat.st_size < _LONG_BYTES:
            return None
        with open_private(item.path) as file:
            _format.check_header(_format.first_line(file.read(_LONGEST_HEADER)), scope)
            latest_first = list(map(_format.decode, islice(last_lines(file), _MOST_ENTRIES)))
        ending = _ending_in(reversed(latest_first))
        return ending if ending.messages else None
    return None


def _ending_in(entries: Iterable[Entry]) -> Ending:
    ending = Ending([], [])
    for entry in entries:
        if isinstance(entry, Message):
            ending.messages.append(entry)
        elif isinstance(entry, TurnClosed):
            ending.summaries.append(replace(entry.summary, after=len(ending.messages)))
        elif isinstance(entry, Redo) or (isinstance(entry, Rewind) and entry.conversation):
            ending = Ending([], [])  # Only the whole journal tells which earlier ones still count.
    return ending
