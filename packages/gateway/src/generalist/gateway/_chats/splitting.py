"""Cutting a reply into messages that a platform will take."""

from collections.abc import Callable, Iterator


def split(text: str, limit: int, size: Callable[[str], int]) -> Iterator[str]:
    """At a paragraph, a line or a word where one is near. Only blank space is ever left out."""
    start = 0
    while start < len(text):
        part = text[start : start + limit]
        while (measured := size(part)) > limit:
            part = part[: len(part) * limit // measured]
        if start + len(part) < len(text):
            breaks = (part.rfind(gap, len(part) // 2) + len(gap) for gap in ("\n\n", "\n", " "))
            part = part[: next((end for end in breaks if end > 2), len(part))]
        start += len(part)
        if part.strip():
            yield part.rstrip("\n")
