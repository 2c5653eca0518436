"""The bytes of a journal: a header line, then one entry a line.

packages/archive/docs/journal.md describes the format.
"""

import io
import json
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

from generalist.archive._scope import Scope
from generalist.core import AssistantMessage, Block, Conversation, Reasoning, StorageError, ToolCall
from generalist.core._internal import Entry, record

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

FORMAT = "generalist-conversation"
VERSION = 1
PADDING = b"\0 \t\r\n"
_BLOCK_TYPES = [f.default for kind in get_args(Block) for f in fields(kind) if f.name == "type"]


class UnreadableLine(Exception):
    """What is wrong with a line, and what the user can do about it."""

    def __init__(self, reason: str, remedy: str = "Repair or remove that line") -> None:
        self.reason = reason
        self.remedy = remedy

    def at(self, path: Path, line: int | None) -> StorageError:
        """The error for the user. `line` is `None` if the file was read from its end."""
        place = f"line {line}" if line else "near its end"
        return StorageError(
            f"{path} ({place}) {self.reason}. It has been left untouched. {self.remedy}, "
            "or delete it with `generalist sessions delete`."
        )


@record
class ParsedJournal:
    """All that a journal's file holds."""

    entries: list[Entry]
    conversation: Conversation
    end: int
    """Where the last whole line ends. What follows is torn, and is written over."""


def header(scope: Scope) -> bytes:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    line = {"format": FORMAT, "version": VERSION, "scope": scope.id, "created": created}
    return json_line(line | {"project": scope.label} if scope.root else line)


def first_line(head: bytes) -> bytes:
    """The header of a journal that begins with these bytes."""
    return head[start_of_text(head) :].lstrip().partition(b"\n")[0]


def project_in(head: bytes, scope_id: str) -> Path | None:
    """The folder that the header of a journal with this start names, if it is this scope's."""
    try:
        label = _load(first_line(head)).get("project")
    except UnreadableLine:
        return None
    return Scope(scope_id, label).root if isinstance(label, str) else None


def encode(entries: Iterable[Entry]) -> bytes:
    return b"".join(map(_entry_line, entries))


def json_line(value: object) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is also its JSON escape.
    return f"{_ENCODER.encode(value)}\n".encode(errors="backslashreplace")


def parse(data: bytes, path: Path, scope: Scope) -> ParsedJournal:
    """Read a whole journal. Raises `StorageError` if it is damaged, newer or another scope's."""
    start = start_of_text(data)
    end = start + whole_length(data[start:])
    entries: list[Entry] = []
    number = 1

    def read() -> Iterable[Entry]:
        nonlocal number
        lines = io.BytesIO(data[start:end])
        filled = ((at, line) for at, line in enumerate(lines, 1) if not line.isspace())
        number, line = next(filled, (1, b""))
        check_header(line, scope)
        for number, line in filled:  # noqa: B007
            entries.append(decode(line))
            yield entries[-1]

    try:
        return ParsedJournal(entries, Conversation(read()), end)
    except UnreadableLine as problem:
        raise problem.at(path, number) from None
    except ValueError as error:
        raise _damaged(str(error).rstrip(".")).at(path, number) from None


def start_of_text(head: bytes) -> int:
    """Where a journal that begins with these bytes has its first line.

    We never write a byte-order mark. But our errors ask people to repair a journal by hand, and
    the manual promises that it still opens if their editor adds one.
    """
    return len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0


def whole_length(data: bytes) -> int:
    """The length of `data` without padding, or a last line that a crash cut short."""
    end = len(data.rstrip(PADDING))
    start = data.rfind(b"\n", 0, end) + 1
    last = data[start:end]
    newline = data.find(b"\n", end)
    if newline >= 0 and b"\0" not in data[start:newline]:
        return newline + 1
    try:
        _load(last)
    except UnreadableLine:
        return start
    return end


def check_header(line: bytes, scope: Scope) -> None:
    found = _load(line)
    if found.get("format") != FORMAT:
        raise UnreadableLine("has no header that names its format and scope", "Move it elsewhere")
    version = found.get("version")
    if isinstance(version, int) and version > VERSION:
        raise _newer()
    if version != VERSION:
        raise _damaged("its header has no valid version")
    if not found.get("scope"):
        raise UnreadableLine("names no scope", f'Add "scope": "{scope.id}" to that line')
    if found["scope"] != scope.id:
        raise UnreadableLine(
            f"belongs to the scope {found['scope']!r}",
            f'To adopt it, set "scope" to "{scope.id}" on that line',
        )


def decode(line: bytes) -> Entry:
    try:
        entry: Entry = _entries().validate_json(line)
    except ValueError:
        return _decode_slowly(line)
    return entry


def _decode_slowly(line: bytes) -> Entry:
    """This way also takes lone surrogates, and can say what is wrong."""
    from pydantic_core import ValidationError  # Only a conversation that is resumed needs it.

    found = _load(line)
    try:
        return cast(Entry, _entries().validate_python(found))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "union_tag_invalid" or _has_unknown_block(found):
            raise _newer() from None
        field = ".".join(map(str, first["loc"][1:])) or "type"
        raise _damaged(f"its {field!r} is missing or wrong") from None


def _has_unknown_block(found: dict[str, Any]) -> bool:
    content = found.get("content")
    return isinstance(content, list) and any(
        isinstance(block, dict) and "type" in block and block["type"] not in _BLOCK_TYPES
        for block in content
    )


def _load(line: bytes) -> dict[str, Any]:
    try:
        found = json.loads(line.decode())
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise _damaged("it is not a JSON object in UTF-8")
    return found


@cache
def _entries() -> "SchemaValidator":
    from generalist.core._internal import Schemas, validator

    return validator(Schemas().of(Entry), "Entry")


def _entry_line(entry: Entry) -> bytes:
    try:
        return json_line(entry)
    except (ValueError, RecursionError):
        # Only a reply holds free-form values, and one of them must not block all that follows.
        assert isinstance(entry, AssistantMessage)
        return json_line(replace(entry, content=tuple(map(_emptied, entry.content))))


def _emptied(block: Block) -> Block:
    if isinstance(block, ToolCall):
        return replace(block, arguments={}, opaque=None, malformed="They could not be stored.")
    return replace(block, opaque=None) if isinstance(block, Reasoning) else block


def _plain(value: object) -> object:
    """A dataclass as a JSON object, with `type` first and without rare fields left at default."""
    if not is_dataclass(value):
        return repr(value)
    return {
        field.name: getattr(value, field.name)
        for field in sorted(fields(value), key=lambda field: field.name != "type")
        if "rare" not in field.metadata or getattr(value, field.name) != field.default
    }


def _damaged(why: str) -> UnreadableLine:
    return UnreadableLine(f"is damaged: {why}")


def _newer() -> UnreadableLine:
    return UnreadableLine("is from a newer version of generalist", "Upgrade to open it")


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), skipkeys=True, default=_plain
)
