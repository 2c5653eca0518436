"""Finding the errors that a call has brought into the files that it changed."""

import asyncio
import json
import os
import re
import sys
import tempfile
import tomllib
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from generalist.core import ToolError
from generalist.core._internal import clip, lazy_regex, one_line
from generalist.host.files import NotText, read_start, user_text
from generalist.host.sandbox.optional import shared_folder
from generalist.tools._builtin.programs.git import GitTools
from generalist.tools._builtin.programs.runner import ProgramRunner
from generalist.tools._builtin.watching.index import IndexChange
from generalist.tools._builtin.workspace.reports import quoted, relative
from generalist.tools._settings import CheckSettings

_LARGEST_FILE = 1024 * 1024
_MOST_FILES = 100
_MOST_COMMANDS = 10
_MOST_PROBLEMS = 5
_COMMAND_SECONDS = 20
_LONGEST_OUTPUT = 800
_SUFFIXES = (".py", ".pyi", ".json", ".toml")
_NAME_FOR_COMPILER = "<changed file>"
# The programs that read these allow comments in them.
_JSON_WITH_COMMENTS = lazy_regex(
    r"([jt]sconfig[^/]*|\.vscode/[^/]*|devcontainer|\.eslintrc|deno|biome)\.json$"
)


class ErrorChecker:
    """Checks the files that a call changed, and reports only the errors that are new.

    Python, JSON and TOML are parsed, unless a command in `[checks]` covers the file. An error is
    new unless the file had the same one before, on whatever line.
    """

    def __init__(self, root: str, cwd: str, settings: CheckSettings, runner: ProgramRunner) -> None:
        self._root = root
        self._cwd = cwd
        self._runner = runner
        self.use(settings)

    def use(self, settings: CheckSettings) -> None:
        self._commands: list[tuple[str, str]] = []
        for check in settings.commands:
            pattern, _, command = check.partition(":")
            self._commands.append((pattern.strip(), command.strip()))

    async def new_problems(
        self, changes: Sequence[IndexChange], may_run: Callable[[], bool]
    ) -> list[str]:
        """A few lines for each file. A command takes the place of the built-in check.

        `may_run` is asked right before each command starts.
        """
        by_command = []
        by_parser = []
        for change in changes:
            if not change.after or change.path.endswith("/"):
                continue
            if self._command_for(change.path):
                by_command.append(change)
            elif change.path.endswith(_SUFFIXES):
                by_parser.append(change)
        problems = [await self._parse(change) for change in by_parser[:_MOST_FILES]]
        unchecked = len(by_parser[_MOST_FILES:]) + len(by_command)
        for change in by_command[:_MOST_COMMANDS]:
            if may_run():
                problems.append(await self._run(self._command_for(change.path), change, may_run))
                unchecked -= 1
        problems = [problem for problem in problems if problem]
        lines = problems[:_MOST_PROBLEMS]
        more = len(problems) - len(lines)
        if more:
            lines.append(f"{more} more files have new errors.")
        if unchecked:
            lines.append(f"{unchecked:,} changed files were not checked for errors.")
        return lines

    def _command_for(self, path: str) -> str:
        name = os.path.relpath(path, self._root)
        return next((run for pattern, run in self._commands if fnmatchcase(name, pattern)), "")

    async def _parse(self, change: IndexChange) -> str:
        error = await asyncio.to_thread(_error_now, change.path)
        if not error:
            return ""
        if earlier := await self._earlier_content(change):
            earlier_error = await asyncio.to_thread(_syntax_error, change.path, earlier)
            if _without_numbers(earlier_error) == _without_numbers(error):
                return ""
        return f"Syntax error in {quoted(relative(change.path, self._cwd))}, {error}"

    async def _run(self, command: str, change: IndexChange, may_run: Callable[[], bool]) -> str:
        name = relative(change.path, self._cwd)
        complaint = await self._complaint(command, change.path)
        if not complaint:
            return ""
        if earlier := await self._earlier_content(change):
            with tempfile.TemporaryDirectory(dir=shared_folder(self._runner.sandbox)) as folder:
                copy = Path(folder, Path(name).name)
                await asyncio.to_thread(copy.write_bytes, earlier)
                earlier_complaint = await self._complaint(command, str(copy)) if may_run() else ""
            if _without_numbers(earlier_complaint) == _without_numbers(complaint):
                return ""
        return f"`{command}` fails on {quoted(name)}:\n{clip(complaint, _LONGEST_OUTPUT)}"

    async def _complaint(self, command: str, path: str) -> str:
        """What the command says if it fails, with the file under its bare name."""
        arguments = ["/bin/sh", "-c", f'{command} "$1"', "sh", path]
        try:
            finished = await self._runner.run(arguments, _COMMAND_SECONDS)
        except TimeoutError:
            return f"It took over {_COMMAND_SECONDS} s, and was ended."
        except ToolError as error:
            return str(error)
        if not finished.status:
            return ""
        said = finished.text.replace(path, Path(path).name).strip()
        return said or f"exit code {finished.status}"

    async def _earlier_content(self, change: IndexChange) -> bytes | None:
        """What the file held before. If the index had no room for that, Git's copy stands in."""
        if change.before is None:
            return None
        if change.before.content is not None:
            return change.before.content
        with suppress(ToolError):
            return await GitTools(self._runner).staged_content(relative(change.path, self._cwd))
        return None


def _error_now(path: str) -> str:
    content = read_start(path, _LARGEST_FILE + 1)
    if content is None or len(content) > _LARGEST_FILE:
        return ""
    return _syntax_error(path, content)


def _without_numbers(error: str) -> str:
    return re.sub(r"\d+", "", error)


def _syntax_error(path: str, content: bytes) -> str:
    """What is wrong with a file of one of the `_SUFFIXES`, or an empty string."""
    try:
        if path.endswith((".py", ".pyi")):
            _compile(content)
        elif path.endswith(".toml"):
            tomllib.loads(_text(content))
        elif content.strip() and not _JSON_WITH_COMMENTS.search(path):
            json.loads(_text(content))
    except SyntaxError as error:
        # The project's own Python may be newer than ours, and so accept more.
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return one_line(f"line {error.lineno}: {error.msg} (by Python {version})", 300)
    except ValueError as error:
        return one_line(str(error), 300)
    except (RecursionError, MemoryError):
        return ""  # It is nested too deeply for us to tell.
    return ""


def _text(content: bytes) -> str:
    try:
        return user_text(content, keep_line_ends=True)
    except NotText:
        return ""


def _compile(source: bytes) -> None:
    # The compiler's warnings would be printed over the user's screen.
    warnings.filterwarnings("ignore", module=_NAME_FOR_COMPILER)
    compile(source, _NAME_FOR_COMPILER, "exec", dont_inherit=True)
