"""What a slash command is, and completing commands, their arguments and `@` paths."""

import asyncio
import heapq
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY
from pathlib import Path
from typing import TypeAlias

from generalist.core._errors import GeneralistError
from generalist.core._events import Event
from generalist.core._lazy import lazy_regex
from generalist.core._protocol.intents import Completion, as_mention
from generalist.core._records import record
from generalist.core._session.mentions import AT_SIGNS, may_precede_mention
from generalist.core._session.parts import SessionParts
from generalist.core._text.names import fold_look_alikes

CommandResult: TypeAlias = Event | str | None
"""What to show. A string is a notice."""


@record
class Command:
    """One row of the catalogue that parsing, help, completion and the docs all read."""

    usage: str
    """Its words, then its argument in capitals, and in brackets if it may be left out."""
    summary: str
    run: Callable[[SessionParts, str], Awaitable[CommandResult]]
    _: KW_ONLY
    immediate: bool = False
    """It runs at once even during a turn. Others wait in the queue."""
    steers: bool = False
    """It runs at once during a turn, unless it is a follow-up. Otherwise it keeps its place."""
    suggest: Callable[[SessionParts], Awaitable[Iterable[tuple[str, str]]]] | None = None
    """Values for its argument, each with a description."""
    takes_folder: bool = False
    """Its argument is completed as the path of a folder."""
    other_names: Sequence[str] = ()
    """Other ways to type it, which are not listed."""
    make_prompt: Callable[[str], Awaitable[object]] | None = None
    """If all that it does is to start a turn, this gives the message and starts nothing."""

    @property
    def name(self) -> str:
        return " ".join(word for word in self.usage.split() if word.islower())

    @property
    def argument(self) -> str:
        return self.usage.removeprefix(self.name).strip()


_TYPED_PATH = lazy_regex(r""""([^"\n]*)|'([^'\n]*)|((?:\\.|[^\s"\\])*)""")
_MOST = 200
_LONGEST_PATH = 4_096


async def complete(parts: SessionParts, commands: Sequence[Command], text: str) -> list[Completion]:
    for start, typed in _unfinished_mentions(text):
        if paths := await asyncio.to_thread(_paths, parts.cwd, typed):
            return [Completion(as_mention(path), start) for path in paths]
    if not text.startswith("/") or "\n" in text:
        return []
    typed = text.lower()
    found = [
        Completion(command.name, 0, command.summary)
        for command in commands
        if command.name.startswith(typed) and (" " in typed) == (" " in command.name)
    ]
    for command in commands:
        if not typed.startswith(f"{command.name} "):
            continue
        start = len(command.name) + 1
        if command.takes_folder:
            paths = await asyncio.to_thread(_paths, parts.cwd, text[start:])
            found += (Completion(path, start) for path in paths if path.endswith("/"))
        if command.suggest:
            with suppress(GeneralistError):
                found += (
                    Completion(value, start, description)
                    for value, description in await command.suggest(parts)
                    if value.lower().startswith(typed[start:])
                )
    return found[:_MOST]


def _unfinished_mentions(text: str) -> Iterator[tuple[int, str]]:
    """Each `@` that may begin the path at the end of the text, and that path so far."""
    for start in range(max(len(text) - _LONGEST_PATH, 0), len(text)):
        if text[start] not in AT_SIGNS or not may_precede_mention(text[start - 1 : start]):
            continue
        if typed := _TYPED_PATH.fullmatch(text, start + 1):
            yield start, typed[1] or typed[2] or re.sub(r"\\(\W)", r"\1", typed[3] or "")


def _paths(cwd: Path, typed: str) -> list[str]:
    folder, slash, start = typed.rpartition("/")
    folded = fold_look_alikes(start)
    try:
        with os.scandir(cwd / Path(folder + slash).expanduser()) as entries:
            names = (
                f"{entry.name}/" if entry.is_dir() else entry.name
                for entry in entries
                if fold_look_alikes(entry.name).startswith(folded)
                and (start or not entry.name.startswith("."))
            )
            return [folder + slash + name for name in heapq.nsmallest(_MOST, names, key=str.lower)]
    except (OSError, ValueError, RuntimeError):
        return []
