"""Telling the repositories that fenced code has made from the user's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from generalist.host.sandbox.defusing import defuse
from generalist.host.sandbox.repositories import common_folder


class Newcomers:
    """`find` lists each `.git` in the project, and `warn` tells the user what was done."""

    def __init__(
        self, project: Path, find: Callable[[], set[Path]], warn: Callable[[str], None]
    ) -> None:
        self._project = project
        self._find = find
        self._warn = warn
        self._known: set[Path] | None = None
        self._watches: dict[object, list[str]] = {}

    @contextmanager
    def watch(self, *, outside: bool) -> Iterator[list[str]]:
        """Around a call. Afterwards, the list says what was defused while it ran."""
        if self._watches:
            self.check()  # A script may have made one before it made this call.
        before = self._find()
        if not self._watches:
            self._known = before
        key = object()
        self._watches[key] = []
        try:
            yield self._watches[key]
        finally:
            if outside and self._known is not None:
                self._known |= self._find() - before
            self.check()
            del self._watches[key]

    def check(self) -> None:
        if self._known is None or not (new := self._find() - self._known):
            return
        above = (folder / ".git" for folder in (self._project, *self._project.parents))
        trusted = set(map(common_folder, {*self._known, *above} - new))
        for marker in sorted(new):
            for note in defuse(marker, self._project, trusted):
                self._warn(note)
                for notes in self._watches.values():
                    notes.append(note)
