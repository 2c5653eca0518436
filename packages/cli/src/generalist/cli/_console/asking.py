"""Questions in a plain terminal, or answered one a line from a pipe."""

import getpass
import sys
from collections.abc import Mapping

from generalist.cli._arguments import UsageError
from generalist.core import GeneralistError, sanitise
from generalist.core._internal import decode

_LONGEST_ANSWER = 8192
_YES_OR_NO = ("y", "yes", "n", "no")


class Abandoned(GeneralistError):
    def __init__(self) -> None:
        super().__init__("The input ended before the last answer, so nothing was changed.")


def say(text: str = "", end: str = "\n") -> None:
    print(sanitise(text), end=end, file=sys.stderr, flush=True)


def ask(question: str, default: str = "") -> str:
    say(f"{question} [{default}]: " if default else f"{question}: ", end="")
    return _line() or default


def ask_secret(question: str) -> str:
    if not sys.stdin.isatty():
        return ask(question)
    try:
        return getpass.getpass(sanitise(f"{question}: ")).strip()
    except (EOFError, UnicodeError):
        say()
        raise Abandoned from None


def choose(question: str, choices: Mapping[str, str], default: str) -> str:
    """One of the `choices`, by its name or its number. Each has a remark, which may be empty."""
    width = max(map(len, choices))
    for number, (name, remark) in enumerate(choices.items(), 1):
        say(f"{number:4}  {name:{width}}  {remark}".rstrip())
    numbered = {str(number): name for number, name in enumerate(choices, 1)}
    while True:
        answer = ask(question, default).lower()
        if (answer := numbered.get(answer, answer)) in choices:
            return answer
        refuse(f"Answer with a number, or one of {', '.join(choices)}.")


def agree(question: str, *, default: bool) -> bool:
    while (answer := ask(question, "yes" if default else "no").lower()) not in _YES_OR_NO:
        refuse("Answer yes or no.")
    return answer.startswith("y")


def refuse(reason: str) -> None:
    """A person can answer again. A pipe's next line was meant for another question."""
    if not sys.stdin.isatty():
        raise UsageError(f"{reason} Nothing was changed.")
    say(reason)


def _line() -> str:
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER)
    if not (line and sys.stdin.isatty()):
        say()
    if not line:
        raise Abandoned
    if len(line) == _LONGEST_ANSWER or (text := decode(line)) is None:
        raise UsageError("That is not a short line of text. Nothing was changed.")
    return text.strip()
