"""Text for the conversation: encodable, and of bounded size."""

from typing import TypeVar, cast

T = TypeVar("T")


def well_formed(value: T) -> T:
    """Replace lone surrogates in a string or JSON value. One would fail every later request."""
    if isinstance(value, str) and not value.isascii():
        # The round trip also joins a pair that arrived in two separate deltas.
        return cast(T, value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(value, dict):
        return cast(T, {well_formed(key): well_formed(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [well_formed(item) for item in value])
    return value


def clip(text: str, limit: int) -> str:
    """Keep both ends of a text that is over `limit` characters, and say how much is missing."""
    if len(text) <= limit:
        return text
    kept = max(limit - len(_gap(len(text))), 0)
    head = kept * 2 // 3
    return text[:head] + _gap(len(text) - kept) + text[len(text) - (kept - head) :]


def _gap(count: int) -> str:
    return f"\n[... {count:,} characters left out ...]\n"
