"""Stepping through earlier prompts without losing the one being written."""

from collections.abc import Iterable

from generalist.core._internal import kind_of
from generalist.tui._composer.draft import Draft


class History:
    def __init__(self) -> None:
        self._prompts: list[str] = []
        self._back = 0
        self._visited: dict[int, Draft] = {}

    def load(self, earlier: Iterable[str]) -> None:
        """Put the stored inputs before any that were added meanwhile."""
        prompts = [line for line in earlier if kind_of(line) != "command"] + self._prompts
        self._prompts = list(dict.fromkeys(reversed(prompts)))[::-1]

    def add(self, line: str) -> None:
        if line.strip() and kind_of(line) != "command" and self._prompts[-1:] != [line]:
            self._prompts.append(line)
            self._visited = {back + bool(back): draft for back, draft in self._visited.items()}
            self._back += bool(self._back)

    def step(self, draft: Draft, back: int) -> Draft:
        """Leave `draft` as it is, to come back to, and return its neighbour if it has one."""
        target = self._back + back
        if not 0 <= target <= len(self._prompts):
            return draft
        self._visited[self._back] = draft
        self._back = target
        return self._visited.get(target) or Draft(self._prompts[-target])

    def finish(self) -> Draft:
        """Stop browsing, and return the draft that was put aside for it."""
        draft = self._visited[0] if self._back else Draft()
        self._visited = {}
        self._back = 0
        return draft
