"""`generalist hooks`: the profile's hooks, from the shell. None of them is run."""

import asyncio
import os
from contextlib import aclosing, suppress
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.tools import no_agent
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.setup import Place
from generalist.cli._wiring.toolset import equip, unmatched
from generalist.core import ConfigError
from generalist.core._internal import JsonObject, one_line
from generalist.tools import Hooks

_ADD = "generalist hooks add --event EVENT -- COMMAND [ARGUMENT...]"


def show(options: Options) -> int:
    empty = f"There are no hooks. To add one: {_ADD}"
    print_rows(options, _hooks(options).saved(), "number", "event", "tool", "runs", empty=empty)
    return exit_status.DONE


def add(options: Options) -> int:
    if not options.hook_event or bool(options.prompt) == bool(options.hook_python):
        raise UsageError(f"Usage: {_ADD}, or --python MODULE:FUNCTION in place of the command.")
    entry: JsonObject = {
        "event": options.hook_event,
        "tool": options.hook_tool,
        "command": _command(list(options.prompt)) if options.prompt else None,
        "python": options.hook_python,
        "timeout": options.hook_timeout,
    }
    hooks = _hooks(options)
    number = hooks.add({k: v for k, v in entry.items() if v is not None}, must_exist=True)
    if options.hook_tool:
        with suppress(ConfigError):  # A fault in the settings is not this command's to report.
            asyncio.run(_check_tool(hooks.saved()[number - 1], options))
    print(f"Saved as hook {number}. To take it out: generalist hooks remove {number}")
    return exit_status.DONE


def remove(options: Options) -> int:
    number = "".join(options.prompt)
    if not (number.isascii() and number.isdigit() and len(number) < 10):
        raise UsageError(
            "Usage: generalist hooks remove NUMBER, as `generalist hooks list` has it."
        )
    print(f"Removed the {_hooks(options).remove(int(number))}.")
    return exit_status.DONE


def _hooks(options: Options) -> Hooks:
    place = Place.find(options, complain)
    return Hooks(place.surroundings(place.profile.read_environment()))


async def _check_tool(hook: JsonObject, options: Options) -> None:
    place, environment, config = read_setup(options, lambda _: None)
    async with aclosing(equip(config, place, environment, lambda _: None, no_agent)) as toolset:
        for warning in unmatched([hook], toolset):
            complain(warning)


def _command(words: list[str]) -> str | list[str]:
    """One quoted word is a line for the shell. A hook runs in every project, so paths are fixed."""
    program, *arguments = words
    if "/" in program and os.path.isfile(program):  # noqa: PTH113 (a long line is no error)
        program = program if program.startswith("/") else _fixed(program)
    elif not arguments:
        for word in filter(_is_file_here, program.split()[1:]):
            complain(
                f"{one_line(word, 200)} will mean the file of that name in whichever project is "
                "open. If you mean this one, add the hook with its full path instead."
            )
        return program
    return [program, *(_fixed(word) if _is_file_here(word) else word for word in arguments)]


def _is_file_here(word: str) -> bool:
    return not word.startswith("/") and os.path.isfile(word)  # noqa: PTH113 (a long word is no error)


def _fixed(word: str) -> str:
    path = str(Path(word).absolute())
    print(f"Hooks run in every project, so {one_line(word, 200)} is now {one_line(path, 400)}.")
    return path
