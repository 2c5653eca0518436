"""What commands are declared with: click's classes, with our common options and conventions.

A command's function gets the common flags as one `Options`, and then its own arguments and flags
by name. It returns the exit status, or `None` for success.
"""

import difflib
import os
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.directory import change_directory

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_Function = TypeVar("_Function", bound=Callable[..., Any])

HELP_FLAGS = ("-h", "--help")
_NEGATIVE_NUMBER = re.compile(r"-\d*\.?\d+(/\d+)?")  # A Telegram topic is written -100123/7.
# It has several words, is a question or a command, or is in a language that needs no spaces.
_SCHEDULE = re.compile(r"@(hourly|daily|weekly|monthly|yearly)|[\d*]\S*( \S+){4}")
_LOOKS_LIKE_A_PROMPT = r"\s|\?$|^[@!]|^/[\w-]+$|[\u0e00-\u0eff\u3000-\u9fff]"
_BEGINS_AN_ORDER = (
    r"(?i:add|build|change|check|clean|debug|delete|document|explain|find|finish|fix|implement"
    r"|improve|make|move|port|refactor|remove|rename|review|rewrite|run|test|update|upgrade|write)"
    r" (a|all|an|each|every|my|our|some|that|the|these|this|those) "
)
_EXIT_STATUSES = (
    "Exit status: 0 done, 1 failed, 2 bad usage or configuration, "
    "3 denied, refused or out of budget, 130 interrupted."
)


def positive_integer(value: object) -> int:
    text = str(value)
    if not (text.isascii() and text.isdigit() and len(text) < 13 and int(text) > 0):
        raise click.BadParameter(f"expected a whole number above 0, not {text!r}")
    return int(text)


def positive_amount(value: object) -> float:
    """Seconds or dollars."""
    text = str(value)
    with suppress(ValueError):
        number = float(text.removeprefix("$"))
        if 0 < number < 1e9:
            return number
    raise click.BadParameter(f"expected a number above 0, not {text!r}")


def _existing_folder(value: object) -> str:
    from generalist.tools._internal import folder_problem

    if not value:
        raise click.BadParameter("expected the path of a folder")
    # A shell leaves the `~` of `--add-dir=~/lib` as it is.
    path = Path(os.path.expanduser(str(value)))  # noqa: PTH111 (`Path` may raise)
    if problem := folder_problem(path):
        raise click.BadParameter(problem)
    return str(path.resolve())


def _file_names(incomplete: str) -> "list[CompletionItem]":
    from click.shell_completion import CompletionItem

    return [CompletionItem(incomplete, type="file")]


def _complete_file(
    ctx: click.Context, param: click.Parameter, incomplete: str
) -> "list[CompletionItem]":
    return _file_names(incomplete)


def _complete_provider(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from generalist.providers import PROVIDER_NAMES

    return [name for name in sorted({*PROVIDER_NAMES, "embedded"}) if name.startswith(incomplete)]


def _join_words(ctx: click.Context, param: click.Parameter, words: Sequence[str]) -> str:
    return " ".join(words)


def word(name: str, metavar: str, help: str, **details: Any) -> Callable[[_Function], _Function]:
    """One word. It is `None` if it is missing, so that the command can say where to find one."""
    details.setdefault("shell_complete", _complete_file)
    return click.argument(name, required=False, metavar=metavar, help=help, **details)


def words(name: str, metavar: str, help: str) -> Callable[[_Function], _Function]:
    """All the remaining words, as a tuple."""
    return word(name, metavar, help, nargs=-1)


def phrase(name: str, metavar: str, help: str) -> Callable[[_Function], _Function]:
    """All the remaining words as one string, so that text with spaces needs no quotes."""
    return word(name, metavar, help, nargs=-1, callback=_join_words)


def option(*names: str, **details: Any) -> Callable[[_Function], _Function]:
    """A flag with a value."""
    return click.option(*names, shell_complete=_complete_file, **details)


def switch(*names: str, help: str) -> Callable[[_Function], _Function]:
    """A flag with no value."""
    return click.option(*names, is_flag=True, help=help)


def json_switch(function: _Function) -> _Function:
    return switch("--json", "as_json", help="print JSON")(function)


def yes_switch(function: _Function) -> _Function:
    return switch("--yes", "-y", help="do not ask")(function)


def budget_options(function: _Function) -> _Function:
    """`--max-turns` and `--max-cost`, which arrive in the `Options`, and `--timeout`."""
    for name, kind, metavar, help in (
        ("--timeout", positive_amount, "SECONDS", "stop after this long, at once"),
        ("--max-cost", positive_amount, "USD", "stop once the estimate reaches this"),
        ("--max-turns", positive_integer, "N", "stop after this many replies"),
    ):
        function = click.option(name, type=kind, metavar=metavar, help=help)(function)
    return function


def worktree_option(function: _Function) -> _Function:
    """`--worktree`, which arrives in the `Options`."""
    help = "work on a new branch, in a Git worktree of its own; an earlier name reopens it"
    return click.option("--worktree", metavar="[NAME]", help=help)(function)


def _one_of(*choices: str) -> "click.Choice[str]":
    return click.Choice(choices, case_sensitive=False)


COMMON_OPTIONS = (
    click.Option(
        ["--provider"],
        metavar="NAME",
        shell_complete=_complete_provider,
        help="such as anthropic, openai, openrouter or ollama",
    ),
    click.Option(["--model"], metavar="ID", help="the provider's id for the model"),
    click.Option(
        ["--local"],
        metavar="[MODEL]",
        help="use Ollama, or the server at OPENAI_BASE_URL; outranks the other choices",
    ),
    click.Option(["--embedded"], is_flag=True, help="run a model inside this process, on MLX"),
    click.Option(["--gemini"], is_flag=True, help="use Gemini through OpenRouter"),
    click.Option(
        ["--effort"],
        type=_one_of("none", "minimal", "low", "medium", "high", "xhigh", "max"),
        metavar="LEVEL",
        help="how hard the model reasons: none, minimal, low, medium, high, xhigh or max",
    ),
    click.Option(
        ["--max-tokens"],
        type=positive_integer,
        metavar="N",
        help="a ceiling on the tokens of one reply",
    ),
    click.Option(
        ["--tool-format"],
        type=_one_of("native", "fenced"),
        metavar="FORMAT",
        help="native, or fenced for models with no tool calls: a Python block is the call",
    ),
    click.Option(
        ["--continue", "-c", "continue_latest"],
        is_flag=True,
        help="go on with the latest conversation",
    ),
    click.Option(
        ["--resume"],
        metavar="[ID]",
        help="go on with the conversation or save that has this id or name, or pick one",
    ),
    click.Option(
        ["--cd", "-C", "directory"],
        metavar="DIR",
        shell_complete=_complete_file,
        help="work as if started in this folder; relative paths in other options start there",
    ),
    click.Option(["--global", "shared_scope"], is_flag=True, help="use the cross-project scope"),
    click.Option(
        ["--policy"],
        type=_one_of("standard", "scoped", "lockdown", "yolo"),
        metavar="NAME",
        help="standard asks first, scoped works unasked in a sandbox, lockdown is the same but "
        "read-only, and yolo never asks",
    ),
    click.Option(
        ["--allow"],
        multiple=True,
        metavar="RULE",
        help="run such calls unasked, as in 'bash: git status*', unless a rule denies them; "
        "can be repeated",
    ),
    click.Option(
        ["--add-dir", "folders"],
        type=_existing_folder,
        multiple=True,
        metavar="PATH",
        shell_complete=_complete_file,
        help="let the agent work in this folder as in the project; can be repeated",
    ),
    click.Option(
        ["--seat"], metavar="NAME", help="a policy, rules, a model and budgets from config.toml"
    ),
    click.Option(["--licenses"], is_flag=True, help="print the licences of all that is used"),
    click.Option(["--version"], is_flag=True, help="print the version"),
)


class Parsed(NamedTuple):
    """A command line that has been checked, and can be run."""

    run: Callable[[], int | None]
    wants_version: bool
    wants_licenses: bool


class Subcommand(click.Command):
    """A command that also takes the common options. Its function's docstring is its help.

    With `most_words`, a line with more words than that may be a prompt that only starts like
    this command, as `generalist update the README` does. A command that could be given a key by
    mistake must not set it, or the key would be sent to a model. With `is_default`, its name
    can be left out after that of its group.
    """

    def __init__(
        self, *args: Any, most_words: int | None = None, is_default: bool = False, **details: Any
    ) -> None:
        details.setdefault("epilog", _EXIT_STATUSES)
        super().__init__(*args, **details)
        self.most_words = most_words
        self.is_default = is_default
        self.params = [*self.params, *COMMON_OPTIONS]
        self.context_settings = {"help_option_names": list(HELP_FLAGS)}
        # click's own error would repeat the extra words, and one of them might be a key.
        self.allow_extra_args = True

    def parse(self, name: str, args: Sequence[str]) -> Parsed:
        """Check what follows the command's `name`. Raises `UsageError`."""
        flags, words = self.split(name, args)
        for index, flag in enumerate(flags):
            model = flag.removeprefix("--local=")
            if model != flag and len(model.split()) > 1:
                # No model's id has a space, so `--local "do this"` gives a prompt.
                flags[index] = "--local="
                words.insert(0, model)
        # This comes first, so that relative paths mean the same wherever `-C` stands.
        if folders := [flag.removeprefix("--cd=") for flag in flags if flag.startswith("--cd=")]:
            flags.append(f"--cd={change_directory(folders)}")
        try:
            context = self.make_context(name, [*flags, "--", *words])
        except click.UsageError as error:
            raise usage_error(name, error.format_message()) from None
        if context.args and self.most_words is None:  # Otherwise routing has counted the words.
            raise usage_error(name, "Too many words")

        values = dict(context.params)
        common = values.keys() & {field.name for field in fields(Options)}
        options = Options(**{key: values.pop(key) for key in common})
        if options.continue_latest and options.resume is not None:
            raise UsageError(
                "--continue and --resume each choose a conversation. Give one of them."
            )
        wants_version = values.pop("version")
        wants_licenses = values.pop("licenses")
        assert self.callback
        return Parsed(partial(self.callback, options, **values), wants_version, wants_licenses)

    def split(self, name: str, args: Sequence[str]) -> tuple[list[str], list[str]]:
        """The flags, each joined to its value by `=`, and the words. Raises `UsageError`.

        click takes all that starts with a dash for a flag, and whatever follows a flag for its
        value. But a prompt can have `-5` in it or be `"- a list"`, and `--model --json` is a slip.
        """
        known = {
            spelling: param
            for param in self.params
            if isinstance(param, click.Option)
            for spelling in param.opts
        }

        def is_flag(text: str) -> bool:
            if text.partition("=")[0] in known:
                return True
            is_text = text == "-" or " " in text or _NEGATIVE_NUMBER.fullmatch(text)
            return text.startswith("-") and not is_text

        flags: list[str] = []
        words: list[str] = []
        remaining = deque(args)
        while remaining:
            typed = remaining.popleft()
            text = _in_long_form(typed, known)
            if text == "--":
                break
            if not is_flag(text):
                words.append(text)
            elif text not in known or known[text].is_flag:
                _check_spelling(name, text.partition("=")[0], known)
                flags.append(text)
            elif text == "--worktree":
                following = list(takewhile(lambda each: not is_flag(each), remaining))
                flags.append(f"{text}={remaining.popleft() if is_worktree_name(following) else ''}")
            elif remaining and not is_flag(remaining[0]):
                flags.append(f"{text}={remaining.popleft()}")
            elif text in ("--local", "--resume"):
                flags.append(f"{text}=")
            else:
                raise usage_error(name, f"{typed} needs a value")
        return flags, [*words, *remaining]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_options(self, ctx, formatter)


class Group(click.Group):
    """A noun with several commands. `routing` finds the command, so a group itself never runs.

    It lists and completes the flags of its `default` command, if it has one. A default with an
    empty name is reached only by the noun alone.
    """

    command_class = Subcommand

    def __init__(self, name: str, help: str) -> None:
        super().__init__(
            name,
            help=help,
            params=list(COMMON_OPTIONS),
            context_settings={"help_option_names": list(HELP_FLAGS)},
        )
        self.default: Subcommand | None = None

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        if isinstance(cmd, Subcommand) and cmd.is_default:
            self.default = cmd
            self.params = [param for param in cmd.params if isinstance(param, click.Option)]
        if name or cmd.name:
            super().add_command(cmd, name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of their declarations, which puts the most used first."""
        return list(self.commands)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        _write_options(self, ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands, each with its own --help"):
            formatter.write_dl([(name, each.help or "") for name, each in self.commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        return super().shell_complete(ctx, incomplete) or _file_names(incomplete)


def command(name: str, **details: Any) -> Callable[[Callable[..., int | None]], Subcommand]:
    """Declare a noun that is a single command."""
    return click.command(name, cls=Subcommand, **details)


def usage_error(name: str, problem: str) -> UsageError:
    """An error that points to the help of the command with this whole name."""
    return UsageError(f"{problem.rstrip('.')}. See `{name} --help`.")


def is_worktree_name(following: Sequence[str]) -> bool:
    """Whether the first of the words after `--worktree` is its name, and not part of a prompt."""
    if not following or following[0] == "-":
        return False
    first = following[0]
    if re.search(_LOOKS_LIKE_A_PROMPT, first):
        # `--worktree "two words" "the task"` gives a name, though it is a bad one.
        return len(following) == 2 and " " in following[1]
    is_plain_word = first.replace("'", "").rstrip(",:").isalpha()
    if not is_plain_word or len(following) == 1:
        return True
    # A name that is invented does less harm than a prompt that has lost its first word.
    second = following[1]
    if re.match(_BEGINS_AN_ORDER, f"{first} {second}"):
        return False
    if len(following) == 2:
        return " " in second or second.isdigit() or second.startswith(("/", "-"))
    return len(following) == 3 and bool(_SCHEDULE.fullmatch(second))


def _in_long_form(text: str, known: Mapping[str, click.Option]) -> str:
    """`-C`, `-CDIR` and `-C=DIR` with the flag's long name, which click can join to a value."""
    param = known.get(text[:2])
    is_sentence = " " in text and text[2:3] != "="
    if param is None or param.is_flag or is_sentence:
        return text
    long_name = max(param.opts, key=len)
    return f"{long_name}={text[2:].removeprefix('=')}" if text[2:] else long_name


def _check_spelling(name: str, flag: str, known: Mapping[str, click.Option]) -> None:
    switches = [spelling for spelling, param in known.items() if param.is_flag]
    is_short_flags = all(f"-{letter}" in switches for letter in flag[1:])  # such as -cy
    if flag not in known and not is_short_flags:
        near = difflib.get_close_matches(flag, [*known, *HELP_FLAGS], n=1, cutoff=0.7)
        hint = f" (did you mean {near[0]}?)" if near else ""
        raise usage_error(name, f"Unexpected argument {flag}{hint}")


def _write_options(
    owner: click.Command, ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    own = [p for p in owner.params if isinstance(p, click.Option) and p not in COMMON_OPTIONS]
    common = [*COMMON_OPTIONS, *filter(None, [owner.get_help_option(ctx)])]
    for title, params in (("Options", own), ("Common options", common)):
        records = [record for param in params if (record := param.get_help_record(ctx))]
        if records:
            with formatter.section(title):
                formatter.write_dl(records)
