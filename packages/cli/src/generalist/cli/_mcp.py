"""`generalist mcp`: the configured servers, from the shell. No model is called."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._setup.assembly import read_setup
from generalist.cli._unattended import Unattended
from generalist.core import CommandError, Notice
from generalist.core._internal import JsonObject, one_line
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
    return _exit.DONE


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
    return _exit.DONE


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
    return _exit.DONE if worked else _exit.FAILED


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
