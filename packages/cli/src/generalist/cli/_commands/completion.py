"""`generalist completion`: a script for the shell, made from the parsers themselves."""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from generalist.cli._arguments import (
    Options,
    UsageError,
    command_parser,
    group_parser,
    next_words,
    summary_of,
    top_parser,
)
from generalist.cli._console import exit_status
from generalist.cli._subcommands import SUBCOMMANDS
from generalist.providers import PROVIDER_NAMES

# One function serves bash and zsh. It sets `offer`, and where that is empty the shell offers files.
_OFFER = """\
_generalist_offer() {{
    local current=$1 previous= place=$2 word
    place=${{place##*/}}
    shift 2
    for word in "$@"; do
        case "$place $word" in
            {places}) place="$place $word" ;;
        esac
        previous=$word
    done
    offer=
    case "$previous" in
{values}
    esac
    case "$place" in
{words}
    esac
}}
"""
_BASH = """\
_generalist() {
    local offer current=${COMP_WORDS[COMP_CWORD]}
    _generalist_offer "$current" "${COMP_WORDS[@]:0:COMP_CWORD}"
    COMPREPLY=($(compgen -W "$offer" -- "$current"))
}
complete -o default -F _generalist generalist generalist-repl"""
_ZSH = """\
_generalist() {
    local offer
    _generalist_offer "$PREFIX" "${(@)words[1,CURRENT-1]}"
    compadd -- ${=offer} || _files
}
if [[ $funcstack[1] == _generalist ]]; then
    _generalist
else
    compdef _generalist generalist generalist-repl
fi"""
_FISH = """\
function __generalist_at
    set -l place generalist
    for word in (commandline -opc)[2..-1]
        contains -- "$place $word" {places}; and set place "$place $word"
    end
    test "$place" = "$argv"
end"""


@dataclass(frozen=True)
class _Place:
    """A program and the words of a subcommand so far, with what may come next."""

    line: str
    words: dict[str, str]
    flags: list[argparse.Action]


def show(options: Options) -> int:
    places = list(_places())
    match "".join(options.prompt).lower():
        case "bash":
            print(_offer(places), _BASH, sep="\n")
        case "zsh":
            print("#compdef generalist generalist-repl", _offer(places), _ZSH, sep="\n")
        case "fish":
            print(*_fish(places), sep="\n")
        case _:
            raise UsageError("Say which shell: generalist completion bash, zsh or fish.")
    return exit_status.DONE


def _places() -> Iterator[_Place]:
    yield _Place("generalist-repl", {}, _flags(top_parser("generalist-repl")))
    yield from _places_from("")


def _places_from(name: str) -> Iterator[_Place]:
    following = {word: f"{name} {word}".strip() for word in next_words(name)}
    words = {word: summary_of(longer) for word, longer in following.items()}
    if name == "completion":
        words = dict.fromkeys(("bash", "zsh", "fish"), "")
    yield _Place(f"generalist {name}".strip(), words, _flags(_parser(name)))
    for longer in following.values():
        yield from _places_from(longer)


def _parser(name: str) -> argparse.ArgumentParser:
    for command in SUBCOMMANDS.values():
        if command.name == name or (command.is_default and command.name.rpartition(" ")[0] == name):
            return command_parser(command.name)
    return group_parser(name) if name else top_parser("generalist")


def _flags(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    return [each for each in parser._actions if each.option_strings]


def _values(flag: argparse.Action) -> str:
    choices = sorted({*PROVIDER_NAMES, "embedded"}) if flag.dest == "provider" else flag.choices
    return " ".join(map(str, choices or ()))


def _offer(places: list[_Place]) -> str:
    values = {
        name: _values(flag)
        for place in places
        for flag in place.flags
        for name in flag.option_strings
        if flag.nargs is None
    }
    words = (
        f"        '{place.line}') [[ $current == -* ]] && "
        f"offer='{_names(place.flags)}' || offer='{' '.join(place.words)}' ;;"
        for place in places
    )
    return _OFFER.format(
        places="|".join(f"'{place.line}'" for place in places),
        values="\n".join(f"        {n}) offer='{v}'; return ;;" for n, v in values.items()),
        words="\n".join(words),
    )


def _names(flags: Iterable[argparse.Action]) -> str:
    return " ".join(name for flag in flags for name in flag.option_strings)


def _fish(places: list[_Place]) -> Iterator[str]:
    yield _FISH.format(places=" ".join(_quoted(place.line) for place in places))
    for place in places:
        start = f"complete -c {place.line.split()[0]}"
        if place.line != "generalist-repl":
            start += f" -n '__generalist_at {place.line}'"
        for word, summary in place.words.items():
            yield f"{start} -f -a {word} -d {_quoted(summary)}"
        for flag in place.flags:
            names = (f"-l {n[2:]}" if n[1] == "-" else f"-s {n[1:]}" for n in flag.option_strings)
            value = " -r" if flag.nargs is None else ""
            value += f" -f -a {_quoted(_values(flag))}" if _values(flag) else ""
            yield f"{start} {' '.join(names)}{value} -d {_quoted(flag.help or '')}"


def _quoted(text: str) -> str:
    """For fish, whose single quotes are not those of sh."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
