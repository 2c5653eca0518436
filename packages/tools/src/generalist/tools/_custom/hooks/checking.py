"""Whether a hook can run, as far as can be told without running any of it."""

import importlib.util
import re
import sys

from generalist.host.processes.environment import child_environment
from generalist.host.sandbox.sandbox import find_program
from generalist.tools._custom.hooks.hook import Hook, Reference
from generalist.tools._surroundings import Surroundings

_PLAIN_LINE = re.compile(r"\s*([\w/][\w./-]*)(?:[ \t][^|&;()\n]*)?")
_BUILT_IN = re.compile(
    "alias|cd|command|echo|eval|exec|exit|export|false|hash|kill|printf|pwd|read|set|source|test"
    "|time|times|trap|true|type|ulimit|umask|unset|wait"
)


def fault(hook: Hook, surroundings: Surroundings) -> str:
    """The cause and the remedy, or "" if none is found."""
    match hook.action:
        case Reference(module):
            path = surroundings.profile / "hooks" / f"{module}.py"
            if not (path.is_file() or _is_installed(module.partition(".")[0])):
                return f"there is no module {module}. Write {path}, or install the module"
        case tuple(words):
            return _program_fault(words[0], surroundings)
        case str(line) if plain := _PLAIN_LINE.fullmatch(line):
            return "" if _BUILT_IN.fullmatch(plain[1]) else _program_fault(plain[1], surroundings)
    return ""


def _is_installed(package: str) -> bool:
    return package in sys.modules or importlib.util.find_spec(package) is not None


def _program_fault(program: str, surroundings: Surroundings) -> str:
    is_relative = "/" in program and not program.startswith("/")  # It depends on the project.
    environment = child_environment(surroundings.environment)
    if is_relative or find_program(surroundings.sandbox, program, environment):
        return ""
    if "/" in program:
        return f"{program} is not a program that can run. Check the path, and chmod +x it"
    return f"{program} is not on the PATH. Install it, or give its full path"
