"""What a hook is."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, one_line
from generalist.tools._custom.hooks.documents import one_of, table

EVENTS = ("agent_start", "agent_end", "turn_start", "turn_end", "before_tool", "after_tool")
SECONDS = 10.0
_MOST_SECONDS = 3_600
_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+")

Function = Callable[[JsonObject], object]


@dataclass(frozen=True)
class Reference:
    """A function that is imported when it is first needed."""

    module: str
    function: str


@dataclass(frozen=True)
class Hook:
    event: str
    action: str | tuple[str, ...] | Reference | Function
    """A line for the shell, a program with its arguments, or a function."""
    tool: str
    timeout: float

    @classmethod
    def read(cls, given: object, function: Function | None = None) -> "Hook":
        """From a table of the hooks file. Raises `ConfigError`."""
        entry = table(given, ("event", "command", "python", "tool", "timeout"))
        if "event" not in entry:
            raise ConfigError(f"it needs an event: one of {', '.join(EVENTS)}")
        event = one_of(entry["event"], EVENTS, "event")
        tool = entry.get("tool", "*")
        timeout = entry.get("timeout", SECONDS)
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
            case Reference(module, function):
                return f"{module}:{function}"
        return getattr(self.action, "__name__", None) or repr(self.action)

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.text, 80)}`"


def _action(entry: JsonObject) -> str | tuple[str, ...] | Reference:
    if ("command" in entry) == ("python" in entry):
        raise ConfigError('it needs either command = "..." or python = "module:function"')
    if "python" in entry:
        if not _REFERENCE.fullmatch(reference := str(entry["python"]).strip()):
            raise ConfigError(f'python must be "module:function", not {reference!r}')
        return Reference(*reference.split(":"))
    command = entry["command"]
    words = command if isinstance(command, list) else [command]
    if not (
        words and all(isinstance(w, str) and "\0" not in w for w in words) and words[0].strip()
    ):
        raise ConfigError("command must be a line for the shell, or a list of words")
    return command if isinstance(command, str) else tuple(command)
