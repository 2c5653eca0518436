"""Writing requests: always the same bytes for the same history, and never a failure."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from generalist.core import Message
from generalist.core._internal import JsonObject, lazy_regex

_T = TypeVar("_T")
_UNSAFE = lazy_regex(r"[^a-zA-Z0-9_-]")
_SURROGATE = lazy_regex(r"[\ud800-\udfff]")


def to_json(value: object) -> bytes:
    try:
        text = json.dumps(
            value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str
        )
    except ValueError:
        # Python writes NaN and Infinity, which no server reads.
        return to_json(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()


def with_list(fields: JsonObject, key: str, items: Iterable[bytes]) -> bytes:
    """An object of these fields and one more, a list whose items are already encoded."""
    return b'%b,"%b":[%b]}' % (to_json(fields)[:-1], key.encode(), b",".join(items))


def fit_id(call_id: str) -> str:
    return _fit(call_id, 40)


def fit_name(tool_name: str) -> str:
    return _fit(tool_name, 64)


def _fit(text: str, longest: int) -> str:
    """The text if every API takes it as an identifier, or else a stable stand-in."""
    if 0 < len(text) <= longest and not _UNSAFE.search(text):
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{_UNSAFE.sub('_', text[: longest - len(digest) - 1])}_{digest}"


class EncodedHistory(Generic[_T]):
    """Encodes only the messages that the previous request did not have."""

    def __init__(self, encode: Callable[[Message], _T]) -> None:
        self._encode = encode
        self._messages: Sequence[Message] = ()
        self._encoded: list[_T] = []

    def encode(self, messages: Sequence[Message]) -> list[_T]:
        kept = 0
        for old, new in zip(self._messages, messages, strict=False):
            if old is not new and old != new:
                break
            kept += 1
        self._encoded = [*self._encoded[:kept], *map(self._encode, messages[kept:])]
        self._messages = messages
        return self._encoded
