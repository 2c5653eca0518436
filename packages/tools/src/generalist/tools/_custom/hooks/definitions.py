"""What a hook is."""

import fcntl
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, one_line
from generalist.tools._custom.toml_files import (
    FORMAT,
    one_of,
    parse,
    plain,
    read_text,
    table,
    write_text,
)

EVENTS = ("agent_start", "agent_end", "turn_start", "turn_end", "before_tool", "after_tool")
DEFAULT_TIMEOUT = 10.0
_MOST_SECONDS = 3_600
_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+")

HookFunction = Callable[[JsonObject], object]


@dataclass(frozen=True)
class FunctionReference:
    """A function that is imported when it is first needed."""

    module: str
    function: str


@dataclass(frozen=True)
class Hook:
    event: str
    action: str | tuple[str, ...] | FunctionReference | HookFunction
    """A line for the shell, a program with its arguments, or a function."""
    tool: str
    timeout: float

    @classmethod
    def read(cls, given: object, function: HookFunction | None = None) -> "Hook":
        """From a table of the hooks file. Raises `ConfigError`."""
        entry = table(given, ("event", "command", "python", "tool", "timeout"))
        if "event" not in entry:
            raise ConfigError(f"it needs an event: one of {', '.join(EVENTS)}")
        event = one_of(entry["event"], EVENTS, "event")
        tool = entry.get("tool", "*")
        timeout = entry.get("timeout", DEFAULT_TIMEOUT)
        if not isinstance(tool, str) or not re.fullmatch(r"[\w.*?!\[\]-]+", tool.strip()):
            raise ConfigError(f'tool must be one name or glob, such as "git_*", not {tool!r}')
        if tool != "*" and not event.endswith("_tool"):
            raise ConfigError(f"tool is for before_tool and after_tool, not {event}")
        if type(timeout) not in (int, float) or not 0 < timeout <= _MOST_SECONDS:
            raise ConfigError(f"timeout must be a number of seconds, up to {_MOST_SECONDS}")
        glob = tool.strip().lower().removeprefix("tools.")
        return cls(event, function or _action(entry), glob, timeout)

    def applies(self, event: str, tool: str) -> bool:
        return event == self.event and fnmatchcase(tool.lower(), self.tool)

    @property
    def text(self) -> str:
        match self.action:
            case str(line):
                return line
            case tuple(words):
                return shlex.join(words)
            case FunctionReference(module, function):
                return f"{module}:{function}"
        return getattr(self.action, "__name__", None) or repr(self.action)

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.text, 80)}`"


def _action(entry: JsonObject) -> str | tuple[str, ...] | FunctionReference:
    if ("command" in entry) == ("python" in entry):
        raise ConfigError('it needs either command = "..." or python = "module:function"')
    if "python" in entry:
        if not _REFERENCE.fullmatch(reference := str(entry["python"]).strip()):
            raise ConfigError(f'python must be "module:function", not {reference!r}')
        return FunctionReference(*reference.split(":"))
    command = entry["command"]
    words = command if isinstance(command, list) else [command]
    if not (
        words and all(isinstance(w, str) and "\0" not in w for w in words) and words[0].strip()
    ):
        raise ConfigError("command must be a line for the shell, or a list of words")
    return command if isinstance(command, str) else tuple(command)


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
