"""`generalist hooks`: the profile's hooks, from the shell. None of them is run."""

import os
import shutil
from pathlib import Path

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._listing import print_rows
from generalist.cli._setup.place import Place
from generalist.core import JsonObject, one_line
from generalist.tools import Hooks

_ADD = "generalist hooks add --event EVENT -- COMMAND [ARGUMENT...]"


def show(options: Options) -> int:
    empty = f"There are no hooks. To add one: {_ADD}"
    print_rows(options, _hooks(options).saved(), "number", "event", "tool", "runs", empty=empty)
    return _exit.DONE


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
    number = _hooks(options).add({key: value for key, value in entry.items() if value is not None})
    print(f"Saved as hook {number}. To take it out: generalist hooks remove {number}")
    return _exit.DONE


def remove(options: Options) -> int:
    number = "".join(options.prompt)
    if not (number.isascii() and number.isdigit() and len(number) < 10):
        raise UsageError(
            "Usage: generalist hooks remove NUMBER, as `generalist hooks list` has it."
        )
    print(f"Removed the {_hooks(options).remove(int(number))}.")
    return _exit.DONE


def _hooks(options: Options) -> Hooks:
    place = Place.find(options, complain)
    return Hooks(place.surroundings(place.profile.read_environment()))


def _command(words: list[str]) -> str | list[str]:
    """One quoted word is a line for the shell. A hook runs in every project, so a path is fixed."""
    program, *arguments = words
    if "/" in program and os.path.isfile(program):  # noqa: PTH113 (a long line is no error)
        program = str(Path(program).absolute())
    elif not arguments:
        return program
    if not shutil.which(program):
        complain(f"{one_line(program, 200)} is not a program that can run, so this hook will fail.")
    return [program, *arguments]
