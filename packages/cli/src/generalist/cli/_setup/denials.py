"""An "always deny" holds for the whole scope, and not only for its conversation."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from generalist.core import ConversationOpened, Event, Gate, StatusChanged

_VERSION = 1


class Denials:
    """Each is an empty file, so that two terminals never overwrite each other's."""

    def __init__(self, desk: Path, gate: Gate) -> None:
        self._folder, self._gate = desk / f"denied-v{_VERSION}", gate
        self._known = self._current()

    def apply(self) -> None:
        """For a new conversation. One that is resumed has its own."""
        permissions = self._gate.permissions
        with suppress(FileNotFoundError):
            if missing := {unquote(path.name) for path in self._folder.iterdir()} - self._current():
                permissions.replace(permissions.by_name | dict.fromkeys(missing, False))
        self._known = self._current()

    def __call__(self, event: Event) -> None:
        if isinstance(event, ConversationOpened) and not event.messages:
            self.apply()
        if isinstance(event, StatusChanged) and (now := self._current()) != self._known:
            with suppress(OSError):  # The journal reports a full disk, and has the decision too.
                self._store(now)
        if isinstance(event, StatusChanged | ConversationOpened):
            self._known = self._current()

    def _store(self, now: set[str]) -> None:
        for folder in reversed([self._folder, *self._folder.parents[:2]]):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in now - self._known:
            (self._folder / quote(name, safe="")).touch(0o600)
        for name in self._known - now:
            (self._folder / quote(name, safe="")).unlink(missing_ok=True)

    def _current(self) -> set[str]:
        return {name for name, allowed in self._gate.permissions.by_name.items() if not allowed}
