"""Completing commands, their arguments and `@` paths."""

import asyncio
import heapq
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from generalist.core._commands.command import Command
from generalist.core._errors import GeneralistError
from generalist.core._protocol.intents import Completion, as_mention
from generalist.core._session.controls import Controls

_MENTION = re.compile(r"""(?<![^\s(\[])@(?:"([^"\n]*)|([^\s"]*))$""")
_MOST = 200
_LONGEST_PATH = 4_096


async def complete(controls: Controls, commands: Sequence[Command], text: str) -> list[Completion]:
    if mention := _MENTION.search(text, max(len(text) - _LONGEST_PATH, 0)):
        paths = await asyncio.to_thread(_paths, controls.cwd, mention[1] or mention[2] or "")
        return [Completion(as_mention(path), mention.start()) for path in paths]
    if not text.startswith("/") or "\n" in text:
        return []
    typed = text.lower()
    found = [
        Completion(command.name, 0, command.summary)
        for command in commands
        if command.name.startswith(typed) and (" " in typed) == (" " in command.name)
    ]
    for command in commands:
        if command.suggest and typed.startswith(f"{command.name} "):
            start = len(command.name) + 1
            with suppress(GeneralistError):
                found += (
                    Completion(value, start, description)
                    for value, description in await command.suggest(controls)
                    if value.lower().startswith(typed[start:])
                )
    return found[:_MOST]


def _paths(cwd: Path, typed: str) -> list[str]:
    folder, slash, start = typed.rpartition("/")
    try:
        with os.scandir(cwd / Path(folder + slash).expanduser()) as entries:
            names = (
                entry.name + "/" * entry.is_dir()
                for entry in entries
                if entry.name.lower().startswith(start.lower())
                and (start or not entry.name.startswith("."))
            )
            return [folder + slash + name for name in heapq.nsmallest(_MOST, names, key=str.lower)]
    except (OSError, ValueError, RuntimeError):
        return []
