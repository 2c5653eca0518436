"""The profile's `hooks.toml`."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from generalist.core import ConfigError
from generalist.core._internal import JsonObject
from generalist.tools._custom.hooks.documents import FORMAT, parse, plain, read_text, write_text
from generalist.tools._custom.hooks.hook import Hook


class HooksFile:
    def __init__(self, profile: Path) -> None:
        self.path = profile / "hooks.toml"

    @property
    def exists(self) -> bool:
        """A link to nowhere exists, as does a file that we may not look at."""
        try:
            self.path.lstat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
        return True

    def read(self) -> list[Hook]:
        """All or none, since a hook that is misspelled may have been meant to veto."""
        with self._naming():
            return _hooks(self._text())

    def add(self, entry: JsonObject, fault: Callable[[Hook], str]) -> int:
        """Returns its number. One that is already there is not added again."""
        try:
            hook = Hook.read(entry)
        except ConfigError as error:
            raise ConfigError(f"That hook was not added: {error}.") from None
        if why := fault(hook):
            raise ConfigError(f"That hook was not added: {why}.")
        with self._editing() as (hooks, entries):
            if hook in hooks:
                return hooks.index(hook) + 1
            entries.append(entry | {"event": hook.event})
            return len(hooks) + 1

    def remove(self, number: int) -> Hook:
        with self._editing() as (hooks, entries):
            if not 0 < number <= len(hooks):
                raise ConfigError(f"There is no hook {number}. See `generalist hooks list`.")
            _delete(entries, number - 1)
            return hooks[number - 1]

    @contextmanager
    def _editing(self) -> Iterator[tuple[list[Hook], Any]]:
        import tomlkit

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._naming():
                hooks = _hooks(text := self._text())
            document = tomlkit.parse(text)
            key = next((key for key in document if plain(key) == "hooks"), "hooks")
            yield hooks, document.setdefault(key, tomlkit.aot())
            write_text(self.path, tomlkit.dumps(document))
        finally:
            os.close(lock)

    def _text(self) -> str:
        return read_text(self.path) if self.exists else f"format = {FORMAT}\n"

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{self.path}: {error}. Correct the file, or move it away.") from None


def _delete(entries: Any, index: int) -> None:
    """To tomlkit, the comment above a table is the end of the one before. It must stay."""
    lines = reversed(entries[index].as_string().splitlines(keepends=True))
    comments = list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), lines))
    del entries[index]
    if index < len(entries):
        trivia = entries[index].trivia
        trivia.indent = "".join(reversed(comments)).lstrip("\n") + trivia.indent


def _hooks(text: str) -> list[Hook]:
    entries = parse(text, ["hooks"]).get("hooks", [])
    if not isinstance(entries, list):
        raise ConfigError("each hook must start with [[hooks]], in double brackets")
    hooks = []
    for number, entry in enumerate(entries, 1):
        try:
            hooks.append(Hook.read(entry))
        except ConfigError as error:
            raise ConfigError(f"in hook {number}, {error}") from None
    return hooks
