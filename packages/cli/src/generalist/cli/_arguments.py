"""The command line."""

import argparse
import difflib
from collections.abc import Sequence
from typing import NoReturn

_COMMANDS = ("run",)
_EXIT_STATUSES = (
    "Exit status: 0 done, 1 failed, 2 bad usage or configuration, "
    "3 denied, refused or out of budget, 130 interrupted."
)


class UsageError(Exception):
    """The command line is wrong."""


class Options(argparse.Namespace):
    """What the command line said. `None` leaves a setting to the environment or the file."""

    command: str | None = None
    version: bool = False
    licenses: bool = False
    provider: str | None = None
    model: str | None = None
    local: str | None = None
    gemini: bool = False
    max_tokens: int | None = None
    policy: str | None = None
    tool_format: str | None = None
    prompt: Sequence[str] = ()
    query: str | None = None
    json: bool = False
    record_trajectory: str | None = None


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            # An abbreviation that works today would break when a later release adds a flag.
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}. See `{self.prog} --help`.")

    def read(self, argv: Sequence[str]) -> Options:
        words = list(argv)
        end = words.index("--") if "--" in words else len(words)
        options, unknown = self.parse_known_intermixed_args(words[:end], Options())
        if unknown:
            flag = unknown[0].split("=")[0]
            near = difflib.get_close_matches(flag, self._option_string_actions, n=1, cutoff=0.7)
            self.error(f"Unknown option {flag}" + (f" (did you mean {near[0]}?)" if near else ""))
        options.prompt = [*options.prompt, *words[end + 1 :]]
        return options


def parse(argv: Sequence[str]) -> Options:
    """Read the command line. Common options may come before or after the subcommand."""
    words = list(argv)
    command = _take_command(words)
    options = (_run_parser() if command == "run" else _top_parser()).read(words)
    options.command = command
    if options.local and len(options.local.split()) > 1:
        # In `--local "do this"`, argparse took the prompt for the model. No model id has a space.
        options.prompt, options.local = [options.local, *options.prompt], ""
    return options


def _take_command(words: list[str]) -> str | None:
    takes_value = ("--provider", "--model", "--max-tokens", "--policy", "--tool-format")
    previous = ""
    for index, word in enumerate(words):
        if word in _COMMANDS and previous not in takes_value:
            if previous == "--local":
                words[index - 1] = "--local="  # what follows the command is not its model
            return words.pop(index)
        if word == "--" or not (word.startswith("-") or previous in (*takes_value, "--local")):
            break
        previous = word
    return None


def _top_parser() -> _Parser:
    parser = _Parser(
        "generalist",
        "A terminal agent for any model. It acts by writing Python, behind one permission gate.",
        "Commands: run (do one task and exit). Each has its own --help.",
    )
    parser.add_argument("prompt", nargs="*", metavar="COMMAND", help="see below")
    _add_common(parser)
    return parser


def _run_parser() -> _Parser:
    parser = _Parser(
        "generalist run",
        "Do one task. The answer goes to stdout and progress to stderr.",
        _EXIT_STATUSES,
    )
    add = parser.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the task; piped input is added to it")
    add("--query", metavar="TEXT", help="the task, as an option")
    add("--json", action="store_true", help="print one JSON event a line instead")
    add("--record-trajectory", metavar="FILE", help="also write the events to this file")
    _add_common(parser)
    return parser


def _add_common(parser: _Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--provider", metavar="NAME", help="anthropic, openai, openrouter or local")
    add("--model", metavar="ID", help="the provider's id for the model")
    add(
        "--local",
        nargs="?",
        const="",
        metavar="MODEL",
        help="use Ollama, or the server at OPENAI_BASE_URL; outranks the other choices",
    )
    add("--gemini", action="store_true", help="use Gemini through OpenRouter")
    add("--max-tokens", type=_positive, metavar="N", help="a ceiling on the tokens of one reply")
    add(
        "--tool-format",
        type=str.lower,
        choices=("native", "fenced"),
        help="fenced is for models with no tool calls: a Python block is the call",
    )
    add = parser.add_argument
    add("--policy", type=str.lower, choices=("standard", "yolo"), help="yolo never asks first")
    add("--licenses", action="store_true", help="print the licences of all that is used")
    add("--version", action="store_true", help="print the version")


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 13 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)
