"""What a hook is, and the profile's `hooks.toml` that lists them."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, lazy_regex, one_line, record
from generalist.host.files import make_private_folder
from generalist.host.locks import locked_folder
from generalist.tools._custom.toml_files import (
    FORMAT,
    checked_table,
    one_of,
    parse_lenient_json,
    read_text,
    write_text,
)
from generalist.tools._settings import plain_key

EVENTS = ("agent_start", "agent_end", "turn_start", "turn_end", "before_tool", "after_tool")
DEFAULT_TIMEOUT = 10.0
_MOST_SECONDS = 3_600
_REFERENCE = lazy_regex(r"\w+(\.\w+)*:\w+")

HookFunction = Callable[[JsonObject], object]


@record
class FunctionReference:
    """A Python function by name. Its module is imported when the hook first runs."""

    module: str
    function: str


@record
class Hook:
    """One action to run at an event, for the tools whose names match the glob `tool`."""

    event: str
    action: str | tuple[str, ...] | FunctionReference | HookFunction
    """A line for the shell, a program with its arguments, or a function."""
    tool: str
    timeout: float
    objection: Callable[[], str] | None = field(default=None, compare=False)
    """Asked before each run of a project's hook, for a reason why it must not run. It blocks."""

    @classmethod
    def read(cls, given: object, function: HookFunction | None = None) -> "Hook":
        """Make a hook from a `[[hooks]]` table. Raises `ConfigError`.

        If `function` is given, it is the action, and the table need name none.
        """
        fields = checked_table(given, ("event", "command", "python", "tool", "timeout"))
        if "event" not in fields:
            raise ConfigError(f"it needs an event: one of {', '.join(EVENTS)}")
        event = one_of(fields["event"], EVENTS, "event")
        tool = fields.get("tool", "*")
        timeout = fields.get("timeout", DEFAULT_TIMEOUT)
        if not isinstance(tool, str) or not re.fullmatch(r"[\w.*?!\[\]-]+", tool.strip()):
            raise ConfigError(f'tool must be one name or glob, such as "git_*", not {tool!r}')
        if tool != "*" and not event.endswith("_tool"):
            raise ConfigError(f"tool is for before_tool and after_tool, not {event}")
        if type(timeout) not in (int, float) or not 0 < timeout <= _MOST_SECONDS:
            raise ConfigError(f"timeout must be a number of seconds, up to {_MOST_SECONDS}")
        glob = tool.strip().lower().removeprefix("tools.")
        return cls(event, function or _action(fields), glob, timeout)

    def applies(self, event: str, tool: str) -> bool:
        return event == self.event and fnmatchcase(tool.lower(), self.tool)

    @property
    def text(self) -> str:
        """The action, as the user would write it."""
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


def read_project_hook(given: object) -> Hook:
    """A hook from a project's file, which may not run in our own process. Raises `ConfigError`."""
    hook = Hook.read(given)
    if isinstance(hook.action, FunctionReference):
        raise ConfigError("a project's hook must be a command, and not a Python function")
    return hook


def _action(fields: JsonObject) -> str | tuple[str, ...] | FunctionReference:
    if ("command" in fields) == ("python" in fields):
        raise ConfigError('it needs either command = "..." or python = "module:function"')
    if "python" in fields:
        reference = str(fields["python"]).strip()
        if not _REFERENCE.fullmatch(reference):
            raise ConfigError(f'python must be "module:function", not {reference!r}')
        return FunctionReference(*reference.split(":"))
    command = fields["command"]
    words = command if isinstance(command, list) else [command]
    are_words = all(isinstance(word, str) and "\0" not in word for word in words)
    if not (words and are_words and words[0].strip()):
        raise ConfigError("command must be a line for the shell, or a list of words")
    return command if isinstance(command, str) else tuple(command)


class HooksFile:
    """Reads and edits the profile's `hooks.toml`. Every failure is a `ConfigError`.

    An edit keeps the user's comments and layout, and two commands can edit at once.
    """

    def __init__(self, profile: Path) -> None:
        self.path = profile / "hooks.toml"

    @property
    def exists(self) -> bool:
        """Whether anything is at the path, even a broken link or a file that we may not read."""
        try:
            self.path.lstat()
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)
        return True

    def read(self) -> list[Hook]:
        """Every hook. One fault fails them all, since the faulty one may have been a veto."""
        with self._naming_the_file():
            return _parse_hooks(self._text())

    def add(self, fields: JsonObject, check: Callable[[Hook], str]) -> int:
        """Append a hook, unless it is already there, and return its number.

        `check` returns a reason to refuse the hook, or "".
        """
        try:
            hook = Hook.read(fields)
        except ConfigError as error:
            raise ConfigError(f"That hook was not added: {error}.") from None
        if reason := check(hook):
            raise ConfigError(f"That hook was not added: {reason}.")
        with self._editing() as (hooks, tables):
            if hook in hooks:
                return hooks.index(hook) + 1
            tables.append(fields | {"event": hook.event})
            return len(hooks) + 1

    def remove(self, number: int) -> Hook:
        with self._editing() as (hooks, tables):
            if not 0 < number <= len(hooks):
                raise ConfigError(f"There is no hook {number}. See `generalist hooks list`.")
            _delete_table(tables, number - 1)
            return hooks[number - 1]

    @contextmanager
    def _editing(self) -> Iterator[tuple[list[Hook], Any]]:
        """Give the block the hooks and their tomlkit tables, and save its changes to the tables."""
        import tomlkit

        make_private_folder(self.path.parent)
        with locked_folder(self.path.parent):
            with self._naming_the_file():
                text = self._text()
                hooks = _parse_hooks(text)
            document = tomlkit.parse(text)
            key = next((key for key in document if plain_key(key) == "hooks"), "hooks")
            yield hooks, document.setdefault(key, tomlkit.aot())
            write_text(self.path, tomlkit.dumps(document))

    def _text(self) -> str:
        return read_text(self.path) if self.exists else f"format = {FORMAT}\n"

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise ConfigError(f"{self.path}: {error}. Correct the file, or move it away.") from None


def _delete_table(tables: Any, index: int) -> None:
    """Delete one table, and keep the comment above the next.

    tomlkit counts that comment as the end of the table before it, and would delete it too.
    """
    lines = reversed(tables[index].as_string().splitlines(keepends=True))
    comments = list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), lines))
    del tables[index]
    if index < len(tables):
        trivia = tables[index].trivia
        trivia.indent = "".join(reversed(comments)).lstrip("\n") + trivia.indent


def _parse_hooks(text: str) -> list[Hook]:
    tables = parse_lenient_json(text, ["hooks"]).get("hooks", [])
    if not isinstance(tables, list):
        raise ConfigError("each hook must start with [[hooks]], in double brackets")
    hooks = []
    for number, fields in enumerate(tables, 1):
        try:
            hooks.append(Hook.read(fields))
        except ConfigError as error:
            raise ConfigError(f"in hook {number}, {error}") from None
    return hooks
