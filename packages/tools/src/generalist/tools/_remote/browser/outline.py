"""A page as text, with references that never come to mean another element."""

import itertools
import re
from collections.abc import Iterator

_REFERENCE = re.compile(r"\[ref=(\w+)\]")
_PART = 20_000


class Outline:
    """Playwright's references start again in each tab and browser. These only count up."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._ours: dict[str, str] = {}

    def forget(self) -> None:
        """The page is another one now."""
        self._ours = {}

    def parts(self, snapshot: str) -> list[str]:
        """Playwright's snapshot with our references, cut between lines where it can be."""
        earlier = self._ours
        self._ours = {}

        def rename(match: re.Match[str]) -> str:
            ours = earlier.get(match[1]) or f"e{next(self._numbers)}"
            return f"[ref={self._ours.setdefault(match[1], ours)}]"

        text = _REFERENCE.sub(rename, snapshot.replace(" [cursor=pointer]", ""))
        return list(_cut(text)) or ["(The page is empty.)"]

    def selector(self, reference: str) -> str | None:
        """What finds the element, if it was in the latest outline."""
        wanted = reference.strip(" []").lower().removeprefix("ref=")
        found = (theirs for theirs, ours in self._ours.items() if ours == wanted)
        return next((f"aria-ref={theirs}" for theirs in found), None)


def _cut(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + _PART
        if end < len(text):
            end = text.rfind("\n", start + _PART // 2, end) + 1 or end
        yield text[start:end].rstrip("\n")
        start = end
