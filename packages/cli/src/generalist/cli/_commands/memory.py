"""`generalist memory`: this scope's episodes, from the shell. No model is needed."""

import asyncio
import dataclasses
import json
from contextlib import aclosing
from pathlib import Path

from generalist.archive import Memory
from generalist.archive._internal import MemorySettings
from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.core import sanitise
from generalist.core._internal import one_line


def manage(options: Options) -> int:
    asyncio.run(_manage(options))
    return exit_status.DONE


async def _manage(options: Options) -> None:
    place, _, config = read_setup(options, complain)
    memory = Memory(place.profile.folder, place.scope, config[MemorySettings])
    async with aclosing(memory):
        match str(options.command).removeprefix("memory "):
            case "status":
                await _status(memory, options)
            case "pause" | "resume" as action:
                await memory.set_capture(action == "resume")
                state = "on" if action == "resume" else "paused"
                complain(f"Memory capture is {state} in {place.scope.label}.")
            case "query" | "search":
                await _query(memory, options)
            case "show":
                print(sanitise(str(await memory.find(_required(options, "an id")))))
            case "forget":
                complain(await memory.forget(_required(options, "an id")))
            case "export" if options.prompt and options.prompt[0] != "-":
                complain(f"Exported to {await memory.export_file(Path(options.prompt[0]))}.")
            case "export":
                print(await memory.export(), end="")
            case "import":
                _required(options, "a file")
                for file in options.prompt:
                    complain(f"New episodes from {file}: {await memory.import_file(Path(file)):,}.")


async def _status(memory: Memory, options: Options) -> None:
    status = await memory.status()
    if options.json:
        print(json.dumps(dataclasses.asdict(status), indent=2, default=str))
    else:
        for name, value in status.rows():
            print(f"{name:<10}{sanitise(value)}")


async def _query(memory: Memory, options: Options) -> None:
    episodes = await memory.search(_required(options, "words to look for"), limit=options.limit)
    rows = [dataclasses.asdict(each) for each in episodes]
    if not options.json:
        rows = [{"id": e.id, "when": e.when, "text": one_line(e.text, 160)} for e in episodes]
    print_rows(options, rows, "id", "when", "text", empty="Nothing in this scope's memory matches.")


def _required(options: Options, what: str) -> str:
    if not (text := " ".join(options.prompt).strip()):
        raise UsageError(f"`generalist {options.command}` needs {what} after it.")
    return text
