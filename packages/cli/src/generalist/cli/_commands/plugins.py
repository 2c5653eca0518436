"""`generalist plugins`: WASM tools and Python extensions, from the shell. No model is called."""

import asyncio
import shlex
from contextlib import aclosing
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.tools import no_agent
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.toolset import equip
from generalist.core._internal import JsonObject, one_line
from generalist.tools._internal import Plugins, PluginSettings

_KINDS = ("read", "write", "env", "host")


def show(options: Options) -> int:
    rows = _plugins(options).installed(complain)
    if not options.json:
        rows = [row | {"detail": _detail(row)} for row in rows]
    empty = "There are no plugins. To add one: generalist plugins install FOLDER"
    print_rows(options, rows, "name", "kind", "state", "detail", empty=empty)
    return exit_status.DONE


def install(options: Options) -> int:
    if not options.prompt:
        raise UsageError("Usage: generalist plugins install FOLDER, which holds a plugin.toml.")
    row = asyncio.run(_install(options))
    granted = _flags(row["grants"]) or "no files, variables or network"
    print(one_line(f"Installed {row['name']}, with {granted}.", 2_000))
    if withheld := {
        kind: asked for kind, asked in row["asks"].items() if kind not in row["grants"]
    }:
        complain(
            "It asks for more than it was granted. If you trust it, install it again with "
            f"--replace {_flags(row['grants'] | withheld)}"
        )
    return exit_status.DONE


def remove(options: Options) -> int:
    if not options.prompt:
        raise UsageError("Usage: generalist plugins remove NAME")
    plugins = _plugins(options)
    name = options.prompt[0]
    if {row["kind"] for row in plugins.installed(complain) if row["name"] == name} == {"python"}:
        raise UsageError(
            f"{name} is a Python extension. Uninstall its package, or add it to [plugins] disabled."
        )
    plugins.remove(name)
    print(f"Removed {one_line(name, 200)}.")
    return exit_status.DONE


def _plugins(options: Options) -> Plugins:
    place, environment, config = read_setup(options, complain)
    return Plugins(place.surroundings(environment), config[PluginSettings])


async def _install(options: Options) -> JsonObject:
    place, environment, config = read_setup(options, complain)
    surroundings = place.surroundings(environment)
    async with aclosing(equip(config, place, environment, complain, no_agent)) as toolset:
        taken = {tool.spec.name for tool in toolset.enabled()} | toolset.unavailable().keys()
    grants = {kind: getattr(options, f"allow_{kind}") for kind in _KINDS}
    async with aclosing(Plugins(surroundings, config[PluginSettings])) as plugins:
        source = Path(options.prompt[0])
        return await plugins.install(source, grants, replace=options.replace, taken=taken)


def _detail(row: JsonObject) -> str:
    return f"[{_flags(row['grants'])}] {row['detail']}" if row["grants"] else str(row["detail"])


def _flags(grants: dict[str, list[str]]) -> str:
    return " ".join(f"--allow-{k} {shlex.quote(name)}" for k in grants for name in grants[k])
