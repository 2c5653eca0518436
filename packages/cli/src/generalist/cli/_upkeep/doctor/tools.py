"""Checks of the tools, the MCP servers and the shaping of results."""

import asyncio
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import TypeVar

from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._wiring.toolset import Unattended
from generalist.core import Extension, TableShown, Toolset
from generalist.tools import Browser, Mcp, Shaping
from generalist.tools._internal import Plugins

_Kind = TypeVar("_Kind", bound=Extension)
_MOST_WORDS = 20


def extension(toolset: Toolset, kind: type[_Kind]) -> _Kind:
    return next(each for each in toolset.extensions if isinstance(each, kind))


def check_tools(toolset: Toolset) -> Iterator[Finding]:
    yield Finding("tools", "ok", f"{len(toolset.enabled()):,} are ready")
    yield from (Finding("tools", "note", typo) for typo in toolset.typos())
    browser = extension(toolset, Browser).unavailable()
    elsewhere = {
        name for kind in (Browser, Mcp, Plugins) for name in extension(toolset, kind).unavailable()
    }
    by_remedy = defaultdict(list)
    for name, remedy in toolset.unavailable().items():
        if name not in elsewhere:
            by_remedy[remedy].append(name)
    for remedy, names in by_remedy.items():
        yield Finding("tools", "note", f"Unavailable: {', '.join(names)}.", remedy)
    if browser:
        yield Finding("browser", "note", "Its tools are unavailable.", next(iter(browser.values())))
    else:
        yield Finding("browser", "ok", "Playwright is installed, and has a browser to drive")


async def check_shaping(toolset: Toolset) -> list[Finding]:
    (command,) = extension(toolset, Shaping).commands()
    report = await command.run("")
    if not isinstance(report, TableShown):
        fix = "generalist config set compression.enabled true"
        return [Finding("shaping", "note", "It is off for every family of results.", fix)]
    states = (f"{family} {'off' if on == 'off' else 'on'}" for family, on, *_ in report.rows)
    return [Finding("shaping", "ok", ", ".join(states))]


async def connect_servers(toolset: Toolset) -> None:
    """As a session's start does: nobody is sent to sign in."""
    mcp = extension(toolset, Mcp)
    mcp.host = Unattended(lambda notice: None)  # The status has every outcome.
    await asyncio.gather(*filter(None, [mcp.startup()]))


async def check_mcp(toolset: Toolset, *, online: bool) -> list[Finding]:
    if online:
        await connect_servers(toolset)
    table = extension(toolset, Mcp).status()
    findings = [_server(*row) for row in table.rows]
    if table.note.startswith("No server is configured"):
        return [Finding("mcp", "ok", "No server is configured")]
    fix = 'Correct the file. Its form is {"servers": {"NAME": {"command": "PROGRAM"}}}'
    return [Finding("mcp", "problem", line, fix) for line in table.note.splitlines()] + findings


def _server(name: str, state: str, tools: str, detail: str) -> Finding:
    test = f"generalist mcp test {shlex.quote(name)}"
    match state:
        case "disabled":
            return Finding("mcp", "ok", f"{name} is disabled")
        case "connected":
            return Finding("mcp", "ok", f"{name} connects. Its tools: {tools}")
        case "configured" if _is_missing(detail):
            program = detail.split()[0]
            fix = f'Install {program}, or give its full path as "command" in mcp.json. Then: {test}'
            return Finding("mcp", "problem", f"{name}: there is no program {program}.", fix)
        case "configured":
            return Finding("mcp", "ok", f"{name} is configured, and was not started")
        case "connecting":
            return Finding("mcp", "note", f"{name} is slow to connect.", test)
    return Finding("mcp", "problem", f"{name}: {detail}", f"Put that right, and then: {test}")


def _is_missing(target: str) -> bool:
    """`target` is an address, or a program (whose path may have spaces) and its arguments."""
    words = target.split(" ")[:_MOST_WORDS]
    is_relative = "/" in words[0] and not words[0].startswith(("/", "~"))
    if is_relative or "${" in words[0]:  # Only starting it can tell. An address counts here too.
        return False
    starts = accumulate(words, lambda start, word: f"{start} {word}")
    with suppress(OSError):
        return not any(shutil.which(os.path.expanduser(start)) for start in starts)  # noqa: PTH111
    return False
