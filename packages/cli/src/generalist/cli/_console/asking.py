"""Questions in a plain terminal, or answered one a line from a pipe."""

import getpass
import sys
from collections.abc import Mapping
from contextlib import suppress

from generalist.cli._config.options import UsageError
from generalist.core import GeneralistError, sanitise
from generalist.core._internal import one_line
from generalist.host.files import NotText, user_text

_LONGEST_ANSWER = 8192
_YES_OR_NO = ("y", "yes", "n", "no")


class InputEnded(GeneralistError):
    """There is nothing more on stdin."""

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
        raise InputEnded from None


def choose(question: str, choices: Mapping[str, str], default: str) -> str:
    """One of the `choices`, by its name or its number. Each has a remark, which may be empty."""
    width = max(map(len, choices))
    for number, (name, remark) in enumerate(choices.items(), 1):
        say(f"{number:4}  {name:{width}}  {remark}".rstrip())
    numbered = {str(number): name for number, name in enumerate(choices, 1)}
    while True:
        answer = ask(question, default).lower()
        answer = numbered.get(answer, answer)
        if answer in choices:
            return answer
        refuse(f"Answer with a number, or one of {', '.join(choices)}.")


def agree(question: str, *, default: bool) -> bool:
    """Yes or no. Any other answer is refused."""
    while True:
        answer = ask(question, "yes" if default else "no").lower()
        if answer in _YES_OR_NO:
            return answer.startswith("y")
        refuse("Answer yes or no.")


def confirmed(question: str) -> bool:
    """For a step that cannot be taken back: anything but a yes, even no input, is a no."""
    print(one_line(question, 200), "[y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(100)
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def refuse(reason: str) -> None:
    """A person can answer again. A pipe's next line was meant for another question."""
    if not sys.stdin.isatty():
        raise UsageError(f"{reason} Nothing was changed.")
    say(reason)


def _line() -> str:
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER)
    if not (line and sys.stdin.isatty()):
        say()  # No Enter was echoed, so the question's line is still open.
    if not line:
        raise InputEnded
    if len(line) < _LONGEST_ANSWER:
        with suppress(NotText):  # Piped answers are often a file that somebody saved.
            return user_text(line).strip()
    raise UsageError("That is not a short line of text. Nothing was changed.")
