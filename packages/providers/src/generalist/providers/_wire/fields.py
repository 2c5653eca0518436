"""Reading JSON whose shape cannot be trusted."""

import json
from typing import Any, TypeVar

from generalist.core._internal import JsonObject

_T = TypeVar("_T", str, int, list[Any], JsonObject)
_DECODER = json.JSONDecoder(strict=False)


class MalformedReply(Exception):
    """A reply does not follow its format."""


def parse(text: str) -> object:
    """The JSON value, or `None` if there is none."""
    try:
        text = text.strip(" \t\r\n")
        value, end = _DECODER.raw_decode(text)  # a third faster than `decode` on small events
    except (ValueError, RecursionError):
        return None
    return value if end == len(text) else None


def parse_bytes(data: bytes | bytearray) -> object:
    """The JSON value, or `None` if the data is not JSON in UTF-8."""
    try:
        return parse(data.decode())
    except UnicodeDecodeError:
        return None


def field(parent: JsonObject, key: str, kind: type[_T]) -> _T:
    """A field of this type. One that is absent or null reads as empty."""
    value = parent.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise MalformedReply(f'"{key}" has the wrong type')
    return value


def objects(parent: JsonObject, key: str) -> list[JsonObject]:
    items = field(parent, key, list)
    if not all(isinstance(item, dict) for item in items):
        raise MalformedReply(f'"{key}" holds something other than objects')
    return items


def find(value: object, *path: str) -> object:
    """What lies at the end of this path, or `None`. For fields that a reply can do without."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def find_text(value: object, *path: str) -> str:
    text = find(value, *path)
    return text if isinstance(text, str) else ""


def find_count(value: object, *path: str) -> int | None:
    count = find(value, *path)
    return count if type(count) is int and count >= 0 else None
