"""Reading and changing the profile's `mcp.json`."""

import fcntl
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, decode, draft_folder
from generalist.tools._remote.mcp import document
from generalist.tools._remote.mcp.entry import Entry, check_name, read_entry
from generalist.tools._surroundings import Surroundings

_MOST_BYTES = 1 << 20


class Config:
    """The user's own file. A project has none, or opening a folder would run its programs."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.path = surroundings.profile / "mcp.json"
        self._surroundings = surroundings

    def read(self, more: Mapping[str, JsonObject]) -> tuple[list[Entry], list[str]]:
        """The servers in name order, and what is wrong with the file as a whole."""
        definitions: JsonObject = {}
        problems = []
        try:
            content = document.parse(self._text())
        except ConfigError as error:
            content = {}
            problems = [str(error)]
        sections = [key for key in content if key.lower() in document.SECTIONS]
        if content.keys() - {"$schema", "inputs"} and not sections:
            problems.append(f'{self.path} has no "servers" or "mcpServers", so nothing is used.')
        for key in sections:
            if not isinstance(section := content[key], dict):
                problems.append(f'{self.path}: "{key}" must be an object of servers by name.')
                continue
            for name in sorted(section.keys() & definitions.keys()):
                problems.append(f"{self.path} defines {name} twice. The first is used.")
            definitions = section | definitions
        definitions = {**more, **definitions}
        names = sorted(definitions, key=lambda name: (name.casefold(), name))
        return [read_entry(n, definitions[n], self._surroundings) for n in names], problems

    def add(self, name: str, definition: JsonObject) -> None:
        def change(text: str) -> str:
            if document.without_server(text, name) != text:
                raise ConfigError(f"{name} is already in {self.path}. Remove it first.")
            return document.with_server(text, name, definition)

        check_name(name)
        entry = read_entry(name, definition, self._surroundings)
        if entry.problem and not entry.unset:  # A variable can be set afterwards.
            raise ConfigError(f"{name} was not added. {entry.problem}")
        self._edit(change)

    def remove(self, name: str) -> None:
        def change(text: str) -> str:
            if (changed := document.without_server(text, name)) == text:
                raise ConfigError(f"There is no server called {name} in {self.path}.")
            return changed

        self._edit(change)

    def _text(self) -> str:
        """The file's text, which is known to parse."""
        try:
            fits = self.path.stat().st_size <= _MOST_BYTES and self.path.is_file()
            if not fits or (text := decode(self.path.read_bytes())) is None:
                raise ValueError("it must be a text file of at most 1 MiB")
            document.parse(text)
        except FileNotFoundError:
            return ""
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ConfigError(f"Cannot read {self.path}: {reason}.") from None
        return text

    def _edit(self, change: Callable[[str], str]) -> None:
        target = Path(os.path.realpath(self.path))
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)  # Two commands at once must both count.
                _replace(target, change(self._text()))
            finally:
                os.close(folder)
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}.") from None


def _replace(target: Path, text: str) -> None:
    with draft_folder(target.parent) as folder:
        draft = folder / target.name
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
