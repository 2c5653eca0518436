"""`generalist hooks`: the profile's hooks, from the shell. None of them is run."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import Path

from generalist.cli._commands.declaring import (
    Group,
    json_switch,
    option,
    positive_amount,
    word,
    words,
)
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.settings import ignore_warning
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.setup import ProjectLocation, read_setup
from generalist.cli._wiring.toolset import toolset_for_listing, unmatched_hooks
from generalist.core import ConfigError
from generalist.core._internal import JsonObject, one_line
from generalist.tools import Hooks

_ADD = "generalist hooks add --event EVENT -- COMMAND [ARGUMENT...]"
_EVENTS = "agent_start, agent_end, turn_start, turn_end, before_tool or after_tool"

cli = Group("hooks", "Run your own commands at the agent's events.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_hooks(options: Options, as_json: bool) -> None:
    """List your hooks."""
    rows = _hooks(options).saved()
    empty = f"There are no hooks. To add one: {_ADD}"
    print_rows(rows, "number", "event", "tool", "runs", as_json=as_json, empty=empty)


@cli.command("add")
@words("command", "-- COMMAND", "a program and its arguments, or one quoted line for the shell")
@option("--event", metavar="EVENT", help=_EVENTS)
@option("--tool", metavar="GLOB", help="only for tools with such a name")
@option("--timeout", type=positive_amount, metavar="SECONDS", help="how long it may take (10)")
@option("--python", metavar="MODULE:FUNCTION", help="a function to call, in place of a command")
def add(
    options: Options,
    command: tuple[str, ...],
    event: str | None,
    tool: str | None,
    timeout: float | None,
    python: str | None,
) -> None:
    """Run a command at an event: --event EVENT -- COMMAND [ARGUMENT...]."""
    if not event or bool(command) == bool(python):
        raise UsageError(f"Usage: {_ADD}, or --python MODULE:FUNCTION in place of the command.")
    fields: JsonObject = {
        "event": event,
        "tool": tool,
        "command": _with_full_paths(command) if command else None,
        "python": python,
        "timeout": timeout,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    hooks = _hooks(options)
    number = hooks.add(given, must_exist=True)
    if tool:
        with suppress(ConfigError):  # A fault in the settings is not this command's to report.
            asyncio.run(_warn_if_unmatched(hooks.saved()[number - 1], options))
    print(f"Saved as hook {number}. To take it out: generalist hooks remove {number}")


@cli.command("remove", most_words=1)
@word("number", "NUMBER", "as `hooks list` shows it")
def remove(options: Options, number: str | None) -> None:
    """Remove a hook."""
    if not (number and number.isascii() and number.isdigit() and len(number) < 10):
        raise UsageError(
            "Usage: generalist hooks remove NUMBER, as `generalist hooks list` has it."
        )
    print(f"Removed the {_hooks(options).remove(int(number))}.")


def _hooks(options: Options) -> Hooks:
    location = ProjectLocation.find(options, complain)
    return Hooks(location.surroundings(location.profile.read_environment()))


async def _warn_if_unmatched(hook: JsonObject, options: Options) -> None:
    setup = read_setup(options, ignore_warning)
    async with aclosing(toolset_for_listing(setup, ignore_warning)) as toolset:
        for warning in unmatched_hooks([hook], toolset):
            complain(warning)


def _with_full_paths(command: Sequence[str]) -> str | list[str]:
    """A hook runs in every project, so the files that it names here get their full paths.

    A single word that is not a file is a line for the shell, and is left as it is.
    """
    program, *arguments = command
    if "/" in program and _is_file(program):
        if not program.startswith("/"):
            program = _full_path(program)
    elif not arguments:
        for name in filter(_is_file_here, program.split()[1:]):
            complain(
                f"{one_line(name, 200)} will mean the file of that name in whichever project is "
                "open. If you mean this one, add the hook with its full path instead."
            )
        return program
    return [program, *(_full_path(each) if _is_file_here(each) else each for each in arguments)]


def _is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 (pathlib's raises on a name that is too long)


def _is_file_here(name: str) -> bool:
    return not name.startswith("/") and _is_file(name)


def _full_path(name: str) -> str:
    path = str(Path(name).absolute())
    print(f"Hooks run in every project, so {one_line(name, 200)} is now {one_line(path, 400)}.")
    return path
