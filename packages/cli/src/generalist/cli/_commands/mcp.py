"""`generalist mcp`: the configured servers, from the shell. No model is called."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import Opener
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.toolset import Unattended
from generalist.core import CommandError, Notice
from generalist.core._internal import JsonObject, one_line
from generalist.gateway import serve_mcp
from generalist.tools import Mcp

_ADD_USAGE = "generalist mcp add NAME URL, or generalist mcp add NAME -- COMMAND [ARGUMENTS]"


def manage(options: Options) -> int:
    place, environment, _ = read_setup(options, complain)
    environment.export_network_settings()
    mcp = Mcp(place.surroundings(environment))
    words = list(options.prompt)
    match options.command, words:
        case "mcp list", []:
            return _list(mcp, options)
        case "mcp test", [] | [_]:
            return asyncio.run(_test(mcp, "".join(words)))
        case "mcp remove", [name]:
            mcp.remove(name)
            _say(f"Removed {name}.")
        case ("mcp add", [name, "--", first, *rest]) | ("mcp add", [name, first, *rest]):
            mcp.add(name, _definition(first, rest, options))
            _say(f"Added {name}. To try it: generalist mcp test {name}")
        case "mcp add", _:
            raise UsageError(f"Usage: {_ADD_USAGE}")
        case _:
            raise UsageError("Usage: generalist mcp list, mcp remove NAME, or mcp test [NAME]")
    return exit_status.DONE


def _list(mcp: Mcp, options: Options) -> int:
    table = mcp.status()
    if options.json:
        rows = [{"name": row[0], "state": row[1], "detail": row[3]} for row in table.rows]
        print(json.dumps(rows, indent=2))
    else:
        width = max((len(row[0]) for row in table.rows), default=0)
        for name, state, _, detail in table.rows:
            print(f"{name:{width}}  {state:10}  {detail}".rstrip())
    for line in table.note.splitlines():
        complain(line)
    return exit_status.DONE


async def _test(mcp: Mcp, name: str) -> int:
    mcp.host = Unattended(_tell)
    async with aclosing(mcp):
        try:
            worked = await mcp.connect(name)
        except CommandError as error:
            raise UsageError(str(error)) from None
        for tool in mcp.tools() if name else ():
            summary = tool.spec.description.partition("\n")[0]
            print(f"  {tool.spec.name}  {one_line(summary, 100)}")
        if worked and not (table := mcp.status()).rows:
            complain(table.note)
    return exit_status.DONE if worked else exit_status.FAILED


def _definition(first: str, rest: list[str], options: Options) -> JsonObject:
    env = _pairs(options.mcp_env, "=", "--env NAME=VALUE")
    headers = _pairs(options.mcp_headers, ":", '--header "Name: value"')
    if "://" in first:
        if env or rest:
            raise UsageError("A server at a URL takes --header, but no --env and no arguments.")
        headers = {name: value.strip() for name, value in headers.items()}
        definition: JsonObject = {"url": first, "headers": headers}
    elif headers or first == "--":
        raise UsageError(f"Usage: {_ADD_USAGE}. Only a URL takes --header.")
    else:
        definition = {"command": first, "args": rest, "env": env}
    return {key: value for key, value in definition.items() if value}


def _pairs(given: Sequence[str], separator: str, form: str) -> dict[str, str]:
    parts = [each.partition(separator) for each in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"Write it as {form}.")
    return {name.strip(): value for name, _, value in parts}


def _say(text: str) -> None:
    print(one_line(text, 2_000), flush=True)


def _tell(notice: Notice) -> None:
    (_say if notice.level == "info" else complain)(notice.text)


# Our children inherit it, and the user's own mcp.json may list this very command.
_SERVING = "GENERALIST_MCP_SERVING"


def serve(options: Options) -> int:
    if os.environ.get(_SERVING):
        raise UsageError(
            "`generalist mcp serve` will not start inside itself, which might never end. "
            f"If it is safe here, set {_SERVING} to nothing."
        )
    if options.continue_latest or options.resume is not None:
        raise UsageError("The server resumes nothing. Pass conversation_id to run_task instead.")
    os.environ[_SERVING] = "1"
    if sys.stdin.isatty():
        complain("This is for an MCP client to start, and waits for one on stdin. Ctrl+D ends it.")
    asyncio.run(_serve(options))
    return exit_status.DONE


async def _serve(options: Options) -> None:
    cancel_on_signals()
    sessions = Opener(options, needs_model=False, unattended=True)
    await serve_mcp(sessions, Path.cwd(), warn=complain)
