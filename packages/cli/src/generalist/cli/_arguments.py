"""The command line."""

import argparse
import difflib
from collections.abc import Sequence
from typing import NoReturn

from generalist.cli._subcommands import SUBCOMMANDS
from generalist.cli._subcommands.declaration import positive

_BEGIN_PROMPTS = ("model", "checkpoints", "tools", "mcp", "debug", "update", "backup")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_TAKES_VALUE = (
    "--provider",
    "--model",
    "--max-tokens",
    "--policy",
    "--tool-format",
    "--resume",
    "--seat",
    "--effort",
    "--max-turns",
    "--max-cost",
    "--timeout",
    "--timezone",
    "--tz",
    "--deliver",
    "--test",
    "--branch",
    "--max-items",
    "--max-failures",
)
_EXIT_STATUSES = (
    "Exit status: 0 done, 1 failed, 2 bad usage or configuration,\n"
    "3 denied, refused or out of budget, 130 interrupted."
)


class UsageError(Exception):
    """The command line is wrong."""


class Options(argparse.Namespace):
    """What the command line said. `None` leaves a setting to the environment or the file."""

    program: str = ""
    command: str | None = None
    version: bool = False
    licenses: bool = False
    provider: str | None = None
    model: str | None = None
    local: str | None = None
    embedded: bool = False
    gemini: bool = False
    max_tokens: int | None = None
    effort: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    deliver: str = ""
    policy: str | None = None
    seat: str | None = None
    tool_format: str | None = None
    prompt: Sequence[str] = ()
    query: str | None = None
    json: bool = False
    record_trajectory: str | None = None
    shared_scope: bool = False
    continue_latest: bool = False
    resume: str | None = None
    interrupted: bool = False
    last: bool = False
    yes: bool = False


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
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
            self.error(
                f"Unexpected argument {flag}" + (f" (did you mean {near[0]}?)" if near else "")
            )
        options.prompt = [*options.prompt, *words[end + 1 :]]
        return options


def parse(argv: Sequence[str], program: str) -> Options:
    """Read the command line. Common options may come before or after a subcommand."""
    words = list(argv)
    command = _take_command(words) if program == "generalist" else None
    options = (command_parser(command) if command else top_parser(program)).read(words)
    options.program = program
    options.command = command
    if options.local and len(options.local.split()) > 1:
        # In `--local "do this"`, argparse took the prompt for the model. No model id has a space.
        options.prompt = [options.local, *options.prompt]
        options.local = ""
    if options.continue_latest and options.resume is not None:
        raise UsageError("--continue and --resume each choose a conversation. Give one of them.")
    return options


def _take_command(words: list[str]) -> str | None:
    """Remove and return the words that name a subcommand, unless they begin a prompt."""
    rest = words.copy()
    name = ""
    while word := _take_word(rest, next_words(name)):
        name = f"{name} {word}".strip()
    if not name:
        return None
    if name not in SUBCOMMANDS:
        if "-h" in rest or "--help" in rest:
            group_parser(name).read(rest)
        if _take_word(rest.copy(), None) and _is_sentence(name, rest):
            return None
        if _take_word(rest.copy(), None):
            raise UsageError(f"{_choices_in(name)} To send these words as a prompt, quote them.")
        name = _default_of(name)
    most = SUBCOMMANDS[name].most_words
    if most is not None and len(command_parser(name).read(rest).prompt) > most:
        if " " not in name or _is_sentence(name, rest):
            return None
        command_parser(name).error("Too many words. To send them as a prompt, quote them")
    words[:] = rest
    return name


def _is_sentence(start: str, rest: Sequence[str]) -> bool:
    """`model this data` is a prompt. `auth login openai KEY` must never be taken for one."""
    first = start.split()[0]
    count = sum(len(word.split()) for word in rest if word[:1] != "-")
    return first in _BEGIN_PROMPTS or (first not in ("sessions", "auth") and count > 3)


def next_words(start: str) -> list[str]:
    depth = len(start.split())
    names = (name.split() for name in SUBCOMMANDS)
    following = (name[depth] for name in names if name[:depth] == start.split() and name[depth:])
    return list(dict.fromkeys(following))


def _default_of(group: str) -> str:
    for action in next_words(group):
        if (name := f"{group} {action}") in SUBCOMMANDS and SUBCOMMANDS[name].is_default:
            return name
    raise UsageError(_choices_in(group))


def _choices_in(group: str) -> str:
    *others, last = next_words(group)
    choices = " or ".join(filter(None, [", ".join(others), last]))
    return f"Say what to do: {group} {choices}."


def _take_word(words: list[str], choices: Sequence[str] | None) -> str | None:
    """Remove and return the first word that is not an option or its value, if it is a choice."""
    previous = ""
    for index, word in enumerate(words):
        is_value = previous in (*_TAKES_VALUE, "--local")
        is_chosen = not (is_value or word.startswith("-")) if choices is None else word in choices
        if is_chosen and previous not in _TAKES_VALUE:
            if previous == "--local":
                words[index - 1] = "--local="  # what follows the command is not its model
            return words.pop(index)
        if word == "--" or not (word.startswith("-") or is_value):
            break
        previous = word
    return None


def top_parser(program: str) -> _Parser:
    parser = _Parser(
        program,
        "A terminal agent for any model. It acts by writing Python, behind one gate.",
        _listing("") if program == "generalist" else "Type /help in it for the commands and keys.",
    )
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first thing to say")
    _add_common(parser)
    return parser


def group_parser(group: str) -> _Parser:
    parser = _Parser(f"generalist {group}", "", _listing(group))
    parser.add_argument("prompt", nargs="*", help=argparse.SUPPRESS)
    _add_common(parser)
    return parser


def _listing(group: str) -> str:
    """The top level has a line for each first word, and a group has one for each command."""
    rows = {c.name: c.summary for c in SUBCOMMANDS.values() if c.name.startswith(f"{group} ")}
    if not group:
        rows = {word: summary_of(word) for word in next_words("")}
    width = max(map(len, rows)) + 2
    lines = (f"  {name:{width}}{text}" for name, text in rows.items())
    return "\n".join(["commands, each with its own --help:", *lines])


def summary_of(word: str) -> str:
    return SUBCOMMANDS[word].summary if word in SUBCOMMANDS else " | ".join(next_words(word))


def command_parser(name: str) -> _Parser:
    command = SUBCOMMANDS[name]
    parser = _Parser(f"generalist {name}", command.summary, _EXIT_STATUSES)
    if command.argument or command.most_words is not None:
        metavar, text = command.argument or (None, argparse.SUPPRESS)
        parser.add_argument("prompt", nargs="*", metavar=metavar, help=text)
    for names, details in command.flags:
        parser.add_argument(*names, **details)
    _add_common(parser)
    return parser


def _add_common(parser: _Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--provider", metavar="NAME", help="such as anthropic, openai, openrouter or ollama")
    add("--model", metavar="ID", help="the provider's id for the model")
    add(
        "--local",
        nargs="?",
        const="",
        metavar="MODEL",
        help="use Ollama, or the server at OPENAI_BASE_URL; outranks the other choices",
    )
    add("--embedded", action="store_true", help="run a model inside this process, on MLX")
    add("--gemini", action="store_true", help="use Gemini through OpenRouter")
    add("--effort", type=str.lower, choices=_EFFORTS, help="how hard the model reasons")
    add("--max-tokens", type=positive, metavar="N", help="a ceiling on the tokens of one reply")
    add(
        "--tool-format",
        type=str.lower,
        choices=("native", "fenced"),
        help="fenced is for models with no tool calls: a Python block is the call",
    )
    add = parser.add_argument_group("conversation").add_argument
    add(
        "--continue",
        "-c",
        dest="continue_latest",
        action="store_true",
        help="go on with the latest",
    )
    add("--resume", metavar="ID", help="go on with this conversation or save")
    add("--global", dest="shared_scope", action="store_true", help="use the cross-project scope")
    add = parser.add_argument
    add(
        "--policy",
        type=str.lower,
        choices=("standard", "scoped", "lockdown", "yolo"),
        help="ask first, work unasked in a sandbox, the same but read-only, or never ask",
    )
    add("--seat", metavar="NAME", help="a policy, rules, a model and budgets from config.toml")
    add("--licenses", action="store_true", help="print the licences of all that is used")
    add("--version", action="store_true", help="print the version")
