"""Every command, and finding the one that a line means."""

import difflib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from generalist.core._errors import CommandError, GeneralistError, StorageError
from generalist.core._extensions.extension import Extension, SlashCommand
from generalist.core._messages import UserMessage
from generalist.core._protocol.events import ExitRequested, TableShown
from generalist.core._protocol.lines import kind_of
from generalist.core._session.commands import (
    conversations,
    diff,
    goal,
    models,
    policy,
    queue,
    screen,
    side_question,
    status,
    undo,
)
from generalist.core._session.commands.command import Command, CommandResult
from generalist.core._session.parts import SessionParts

_NOTE = "@path attaches a file. !command shares a command's output. /hotkeys lists the keys."
_ALIASES = {
    "/quit": "/exit",
    "/new": "/clear",
    "/sessions": "/history",
    "/find": "/search",
    "/?": "/help",
    "/": "/help",
}

# An extension's own command by one of these names is kept, as a chat's shorter `/status` is.
_REPLACEABLE = {"/status", "/rename", "/btw"}


def command_table(topic: str = "", extensions: Iterable[Extension] = ()) -> TableShown:
    """The slash commands as `/help` lists them: all, or those whose name starts with `topic`."""
    return _table(topic, commands_with(extensions), _NOTE)


def offered_table(parts: SessionParts, topic: str = "") -> TableShown:
    commands = commands_with(parts.toolset.extensions)
    only = parts.state.allowed_commands
    if only is None:
        return _table(topic, commands, _NOTE)
    return _table(topic, [command for command in commands if command.name in only], "")


def _table(topic: str, commands: Sequence[Command], note: str) -> TableShown:
    start = "/" + topic.lower().removeprefix("/")
    rows = tuple((c.usage, c.summary) for c in commands if c.name.startswith(start))
    if not rows:
        raise CommandError(f"There is no command {start[:60]}. /help lists them all.")
    return TableShown("Commands", ("Command", "What it does"), rows, "" if topic else note)


async def _help(parts: SessionParts, topic: str) -> CommandResult:
    return offered_table(parts, topic)


async def _exit(parts: SessionParts, _: str) -> CommandResult:
    try:
        await parts.conversation.saved()
    except StorageError as error:
        if not await parts.questions.confirm(str(error), "Leave, and lose what is not saved"):
            return "Still here. /export FILE can write the conversation to another disk."
    return ExitRequested()


_OWN = (
    *goal.COMMANDS,
    *side_question.COMMANDS,
    *models.COMMANDS,
    *policy.COMMANDS,
    *queue.COMMANDS,
    *conversations.COMMANDS,
    *diff.COMMANDS,
    *undo.COMMANDS,
    *screen.COPY_COMMANDS,
    *status.COMMANDS,
    *screen.VIEW_COMMANDS,
    Command("/help [COMMAND]", "List the commands", _help, immediate=True),
    Command(
        "/exit", "Leave. Queued work and the goal wait for the next start", _exit, immediate=True
    ),
)


def commands_with(extensions: Iterable[Extension]) -> tuple[Command, ...]:
    """Ours, and those of the extensions whose names are still free."""
    offered = [_adopted(command) for each in extensions for command in each.commands()]
    replaced = _REPLACEABLE & {command.name for command in offered if not command.other_names}
    named = {command.name: command for command in _OWN if command.name not in replaced}
    for command in offered:
        if not command.other_names:
            named.setdefault(command.name, command)
    taken = {*_ALIASES, *(name.partition(" ")[0] for name in named)}
    for command in offered:
        if not command.other_names:
            continue
        # The name is taken from the usage, since `Command.name` misses one with no letter case.
        own_name, _, argument = command.usage.partition(" ")
        free = [name for name in (own_name, *command.other_names) if name not in taken]
        if name := next((name for name in free if kind_of(name) == "command"), None):
            named[name] = replace(command, usage=f"{name} {argument}".strip(), other_names=free)
            taken.add(name)
    return tuple(named.values())


def with_listed_name(line: str, commands: Sequence[Command]) -> str:
    """The line, with a command's listed name in place of another way to type it."""
    word, rest = _split(line)
    if any(command.name == word for command in commands):
        return line
    readings = [word]
    if ":" in word:
        # A plugin's PLUGIN:NAME is installed as PLUGIN-NAME if the name is taken, or else as NAME.
        readings += [word.replace(":", "-"), "/" + word.partition(":")[2].replace(":", "-")]
    for reading in readings:
        if meant := next((each for each in commands if reading in each.other_names), None):
            return f"{meant.name} {rest}".strip()
    return line


async def prompt_of(line: str, commands: Sequence[Command]) -> UserMessage | None:
    """The message that a line stands for, if it names a command that only starts a turn."""
    line = with_listed_name(line, commands)
    word, _ = _split(line)
    if not any(command.name == word and command.make_prompt for command in commands):
        return None
    command, argument = parse_command(line, commands)
    message = await command.make_prompt(argument) if command.make_prompt else None
    return message if isinstance(message, UserMessage) else None


def _adopted(command: SlashCommand) -> Command:
    async def suggest(_: SessionParts) -> list[tuple[str, str]]:
        return [(value, "") for value in command.suggest()] if command.suggest else []

    async def run(parts: SessionParts, argument: str) -> CommandResult:
        async with (
            parts.checkpoints.around_making_prompt() if command.gives_prompt else nullcontext()
        ):
            answer = await command.run(argument)
        if not isinstance(answer, UserMessage):
            return answer
        parts.goal.resume()
        with suppress(GeneralistError):  # `TurnEnded` has told the user of it.
            await parts.turns.run_turn(await parts.turns.without_secrets(answer))
        return None

    return Command(
        command.usage,
        command.summary,
        run,
        immediate=command.immediate,
        suggest=suggest,
        takes_folder=command.takes_folder,
        other_names=command.other_names,
        make_prompt=command.run if command.gives_prompt else None,
    )


def parse_command(line: str, commands: Sequence[Command]) -> tuple[Command, str]:
    """The command and its argument. Raises `CommandError`."""
    by_name = {command.name: command for command in commands}
    word, rest = _split(line)
    word = word if word in by_name else _ALIASES.get(word, word)
    if word not in by_name:
        near = difflib.get_close_matches(word[:60], [c for c in by_name if " " not in c], n=1)
        hint = f"Did you mean {near[0]}?" if near else "/help lists them."
        raise CommandError(
            f"There is no command {word[:60]}. {hint} To send it as text, put \\ first."
        )
    second, tail = _split(rest)
    second = "retry" if (word, second) == ("/mcp", "r") else second
    command = by_name[word]
    argument = rest
    # "/goal clear the cache" sets a goal, because "/goal clear" takes no argument.
    if (subcommand := by_name.get(f"{word} {second}")) and (subcommand.argument or not tail):
        command = subcommand
        argument = tail
    required = command.argument and not command.argument.startswith("[")
    if (required and not argument) or (argument and not command.argument):
        usages = [c.usage for c in commands if f"{c.name} ".startswith(f"{command.name} ")]
        raise CommandError(f"Usage: {', '.join(usages)}")
    return command, argument


def _split(text: str) -> tuple[str, str]:
    first, *rest = text.split(maxsplit=1) or [""]
    return first.lower(), "".join(rest).strip()
