"""`generalist memory`: this scope's episodes, from the shell. No model is needed."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TypeVar

from generalist.archive import Memory
from generalist.cli._commands.declaring import (
    Group,
    json_switch,
    option,
    phrase,
    positive_integer,
    word,
    words,
)
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.output import complain, print_json, print_rows, print_table
from generalist.cli._wiring.setup import Setup, read_setup
from generalist.core import sanitise
from generalist.core._internal import one_line

_Result = TypeVar("_Result")
_ID = "an episode's id, or the start of one"

cli = Group("memory", "Search, export and erase what is remembered in this scope.")


@cli.command("status", most_words=0, is_default=True)
@json_switch
def status(options: Options, as_json: bool) -> None:
    """Show what memory keeps in this scope."""
    facts = with_memory(read_setup(options, complain), Memory.status)
    if as_json:
        print_json(dataclasses.asdict(facts))
    else:
        print_table(facts.table())


@cli.command("resume", most_words=0)
def resume(options: Options) -> None:
    """Start remembering turns in this scope."""
    _set_capture(read_setup(options, complain), capturing=True)


@cli.command("pause", most_words=0)
def pause(options: Options) -> None:
    """Stop remembering turns in this scope."""
    _set_capture(read_setup(options, complain), capturing=False)


@cli.command("query")
@phrase("text", "QUERY", "any words")
@option("--limit", type=positive_integer, default=10, metavar="N", help="at most this many")
@json_switch
def query(options: Options, text: str, limit: int, as_json: bool) -> None:
    """Search this scope's memory, best match first."""
    _search(options, _required(text, "query", "words to look for"), limit, as_json)


@cli.command("search")
@phrase("text", "QUERY", "any words")
@option("--limit", type=positive_integer, default=10, metavar="N", help="at most this many")
@json_switch
def search(options: Options, text: str, limit: int, as_json: bool) -> None:
    """The same as memory query."""
    _search(options, _required(text, "search", "words to look for"), limit, as_json)


@cli.command("show", most_words=1)
@word("episode_id", "ID", _ID)
def show(options: Options, episode_id: str | None) -> None:
    """Print one episode."""
    wanted = _required(episode_id, "show", "an id")
    episode = with_memory(read_setup(options, complain), lambda memory: memory.find(wanted))
    print(sanitise(str(episode)))


@cli.command("forget", most_words=1)
@word("episode_id", "ID", _ID)
def forget(options: Options, episode_id: str | None) -> None:
    """Erase one episode."""
    wanted = _required(episode_id, "forget", "an id")
    complain(with_memory(read_setup(options, complain), lambda memory: memory.forget(wanted)))


@cli.command("export", most_words=1)
@word("file", "[FILE]", "a new file; without one, standard output")
def export(options: Options, file: str | None) -> None:
    """Write this scope's memory as JSON."""
    setup = read_setup(options, complain)
    if file is None or file == "-":
        print(with_memory(setup, Memory.export), end="")
    else:
        written = with_memory(setup, lambda memory: memory.export_file(Path(file)))
        complain(f"Exported to {written}.")


@cli.command("import")
@words("files", "FILE...", "one file or more")
def import_files(options: Options, files: tuple[str, ...]) -> None:
    """Add an export, or notes such as MEMORY.md and USER.md, to this scope."""
    _required(" ".join(files), "import", "a file")

    async def import_each(memory: Memory) -> None:
        for file in files:
            count = await memory.import_file(Path(file))
            complain(f"New episodes from {file}: {count:,}.")

    with_memory(read_setup(options, complain), import_each)


def with_memory(setup: Setup, action: Callable[[Memory], Awaitable[_Result]]) -> _Result:
    """Open the scope's memory for one action."""

    async def act() -> _Result:
        async with aclosing(setup.memory()) as memory:
            return await action(memory)

    return asyncio.run(act())


def _set_capture(setup: Setup, *, capturing: bool) -> None:
    with_memory(setup, lambda memory: memory.set_capture(capturing))
    complain(
        f"Memory capture is {'on' if capturing else 'paused'} in {setup.location.scope.label}."
    )


def _search(options: Options, text: str, limit: int, as_json: bool) -> None:
    setup = read_setup(options, complain)
    episodes = with_memory(setup, lambda memory: memory.search(text, limit=limit))
    if as_json:
        rows = [dataclasses.asdict(each) for each in episodes]
    else:
        rows = [
            {"id": each.id, "when": each.when, "text": one_line(each.text, 160)}
            for each in episodes
        ]
    empty = "Nothing in this scope's memory matches."
    print_rows(rows, "id", "when", "text", as_json=as_json, empty=empty)


def _required(given: str | None, verb: str, what: str) -> str:
    text = (given or "").strip()
    if not text:
        raise UsageError(f"`generalist memory {verb}` needs {what} after it.")
    return text
