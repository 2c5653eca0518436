"""`generalist sessions`: stored conversations, from the shell. No model is needed."""

import asyncio
import dataclasses
import json
import sys
from collections.abc import Sequence
from contextlib import aclosing

from generalist.archive import Memory
from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.profile import Environment
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._wiring.setup import Place
from generalist.core import Conversation
from generalist.core._internal import (
    Stored,
    as_document,
    conversation_table,
    delete_conversation,
    one_line,
)
from generalist.tools import SeenFiles, Shaping
from generalist.tools._internal import SavedOutputs


def manage(options: Options) -> int:
    if options.command != "sessions resume":
        return asyncio.run(_manage(options))
    from generalist.cli._frontends.interactive import converse

    options.resume = asyncio.run(_to_resume(options))
    return converse(options)


async def _manage(options: Options) -> int:
    place = Place.find(options, complain)
    async with aclosing(place.archive) as archive:
        if options.command == "sessions list":
            _print_list(await archive.listing(), options)
        elif options.command == "sessions export":
            conversation = Conversation(await archive.read(_reference(options) or "autosave"))
            print(as_document(conversation, "markdown", with_tools=True), end="")
        else:
            return await _delete(place, options)
    return exit_status.DONE


async def _to_resume(options: Options) -> str:
    reference = _reference(options)
    options.prompt = ()
    if reference or not options.last:
        return reference or "autosave"
    async with aclosing(Place.find(options, complain).archive) as archive:
        own = [stored for stored in await archive.listing() if not stored.unattended]
        interrupted = (stored.id for stored in own if stored.interrupted)
        return next(interrupted, "autosave")


def _print_list(listing: Sequence[Stored], options: Options) -> None:
    listing = [stored for stored in listing if stored.interrupted or not options.interrupted]
    if options.json:
        print(json.dumps([dataclasses.asdict(stored) for stored in listing]))
    elif not listing:
        complain(f"No {'interrupted ' * options.interrupted}conversation is stored in this scope.")
    else:
        table = conversation_table("", listing)
        rows = [[one_line(cell, 300) for cell in row] for row in (table.columns, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())


async def _delete(place: Place, options: Options) -> int:
    reference = _reference(options)
    if not reference or reference.lower() == "autosave":
        raise UsageError("Give the id or name to delete. `generalist sessions list` shows them.")
    stored = await place.archive.find(reference)
    if not options.yes and not confirmed(f"Delete {stored.id} ({stored.title})?"):
        complain(f"{stored.id} is kept. To delete it without being asked, add --yes.")
        return exit_status.STOPPED
    surroundings = place.surroundings(Environment({}, {}))
    seen = SeenFiles(surroundings.cwd, surroundings.scope / "seen")
    async with aclosing(Memory(place.profile.folder, place.scope)) as memory:
        keepers = [memory, SavedOutputs(), Shaping(surroundings), seen]
        complain(await delete_conversation(place.archive, stored, keepers))
    return exit_status.DONE


def confirmed(question: str) -> bool:
    print(one_line(question, 200), "[y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(100)
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def _reference(options: Options) -> str:
    return " ".join(options.prompt) or options.resume or ""
