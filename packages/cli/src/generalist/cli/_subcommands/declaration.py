"""What a subcommand is. Declarations import nothing else, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

Flag = tuple[tuple[str, ...], dict[str, Any]]


class Subcommand(NamedTuple):
    name: str
    """One word or more."""
    summary: str
    handler: str
    """`module:function` in this package. It gets the options and returns the exit status."""
    argument: tuple[str, str] | None = None
    """The name and the help of its words, which arrive as `options.prompt`."""
    flags: Sequence[Flag] = ()
    most_words: int | None = None
    """With more words after it, the line is a prompt, as in `generalist update the README`."""
    is_default: bool = False
    """Its last word may be left out."""


def flag(*names: str, **details: Any) -> Flag:
    """As `add_argument` takes it. Give a `default`, unless `Options` has one."""
    return names, details


def switch(name: str, help: str) -> Flag:
    return flag(name, action="store_true", default=False, help=help)


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 13 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def amount(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text.removeprefix("$"))) < 1e9:
            return number
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")


BUDGETS = (
    flag("--max-turns", type=positive, metavar="N", help="stop after this many replies"),
    flag("--max-cost", type=amount, metavar="USD", help="stop once the estimate reaches this"),
    flag("--timeout", type=amount, metavar="SECONDS", help="stop after this long, at once"),
)
DELIVER = flag("--deliver", metavar="CHANNEL:CHAT", help="have the gateway send the result there")
JSON = switch("--json", "print JSON")
YES = flag("--yes", "-y", action="store_true", help="do not ask")
