"""Telling the user of a thing once, however often it is found."""

from collections.abc import Iterable

from generalist.core import Extension, Notice

_MOST_AT_ONCE = 5


class Notices:
    def __init__(self, extension: Extension) -> None:
        self._extension = extension
        self._told: set[str] = set()

    def inform(self, text: str) -> None:
        if (host := self._extension.host) and text not in self._told:
            self._told.add(text)
            host.emit(Notice(text))

    def warn(self, problems: Iterable[str]) -> None:
        if host := self._extension.host:
            new = [problem for problem in problems if problem not in self._told]
            self._told.update(new)
            for problem in new[:_MOST_AT_ONCE]:
                host.emit(Notice(f"{problem} Going on without it.", "warning"))
            if more := new[_MOST_AT_ONCE:]:
                host.emit(Notice(f"And {len(more):,} more could not be loaded.", "warning"))
