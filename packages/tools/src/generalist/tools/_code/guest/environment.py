"""The script's folder and environment. Tools follow both, and both end with the script."""

import inspect
import os
from pathlib import Path
from typing import Any

from .protocol import FunctionDefinition


class ScriptEnvironment:
    """Knows what a script has changed with `os.chdir` and `os.environ`.

    Tools run in the agent's process, where those changes mean nothing. So they are written into
    each call's arguments, and are undone before the next script.
    """

    def __init__(self, project: str) -> None:
        self._project = project
        self._environ = os.environ
        self._variables = dict(os.environ)
        _keep_what_imports_set(self._variables)

    def reset(self) -> None:
        """Go back to the project folder and to the variables that every script starts with."""
        os.chdir(self._project)
        for name in self._changes():
            if name in self._variables:
                self._environ[name] = self._variables[name]
            else:
                self._environ.pop(name, None)

    def follow(self, definition: FunctionDefinition, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments for a tool, made to say where the script is. The gate sees them so."""
        arguments = dict(arguments)
        key = definition["path_argument"]
        if key and (here := self._moved_to()):
            path = arguments.get(key, ".")
            if _is_path(key, path):
                arguments[key] = str(here / path)
        if definition["takes_environment"] and (changes := self._changes()):
            given = arguments.get("env") or {}
            if isinstance(given, dict):  # The tool explains what is wrong with anything else.
                arguments["env"] = changes | given
        return arguments

    def _moved_to(self) -> Path | None:
        try:
            return None if Path().samefile(self._project) else Path.cwd()
        except OSError:
            return None

    def _changes(self) -> dict[str, str | None]:
        """The variables that differ from the start. `None` marks one that was removed."""
        before = self._variables
        now = dict(self._environ)
        return {name: now.get(name) for name in before | now if now.get(name) != before.get(name)}


def _is_path(key: str, value: object) -> bool:
    """Whether the value is a path that starts from the current folder, unless it is absolute."""
    if not isinstance(value, str | os.PathLike) or os.fspath(value).startswith("~"):
        return False
    if key == "package":  # Most requirements are names, which must stay as they are.
        return os.fspath(value).startswith(".") or Path(value).is_file()
    return True


def _keep_what_imports_set(variables: dict[str, str]) -> None:
    """A module is imported only once, so a variable that it sets meanwhile must last like it."""

    class Environ(type(os.environ)):  # type: ignore[misc]
        def __setitem__(self, name: str, value: str) -> None:
            super().__setitem__(name, value)
            if _is_importing():
                variables[name] = value

    os.environ.__class__ = Environ


def _is_importing() -> bool:
    frame = inspect.currentframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None
