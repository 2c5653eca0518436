"""`generalist plugins`: WASM tools and Python extensions, from the shell. No model is called."""

import asyncio
import shlex
from contextlib import aclosing
from pathlib import Path

from generalist.cli._commands.declaring import Group, json_switch, option, switch, word
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.setup import Setup, read_setup
from generalist.cli._wiring.toolset import toolset_for_listing
from generalist.core._internal import JsonObject, one_line
from generalist.tools._internal import Plugins, PluginSettings

_Grants = dict[str, list[str]]

cli = Group("plugins", "Install and remove WASM tools.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_plugins(options: Options, as_json: bool) -> None:
    """List the WASM plugins and Python extensions."""
    rows = _plugins(read_setup(options, complain)).installed(complain)
    if not as_json:
        rows = [row | {"detail": _detail(row)} for row in rows]
    empty = "There are no plugins. To add one: generalist plugins install FOLDER"
    print_rows(rows, "name", "kind", "state", "detail", as_json=as_json, empty=empty)


@cli.command("install", most_words=1)
@word("folder", "FOLDER", "a folder with a plugin.toml, or that file")
@option("--allow-read", multiple=True, metavar="FOLDER", help="let it read this folder")
@option("--allow-write", multiple=True, metavar="FOLDER", help="let it read and change this folder")
@option("--allow-env", multiple=True, metavar="NAME", help="let it see this variable")
@option(
    "--allow-host",
    multiple=True,
    metavar="HOST[:PORT]",
    help="let it make GET requests to this host",
)
@switch("--replace", help="replace the plugin of that name, and its grants")
def install(
    options: Options,
    folder: str | None,
    allow_read: tuple[str, ...],
    allow_write: tuple[str, ...],
    allow_env: tuple[str, ...],
    allow_host: tuple[str, ...],
    replace: bool,
) -> None:
    """Install a WASM tool, which can reach only what you grant it here."""
    if folder is None:
        raise UsageError("Usage: generalist plugins install FOLDER, which holds a plugin.toml.")
    grants = {
        "read": list(allow_read),
        "write": list(allow_write),
        "env": list(allow_env),
        "host": list(allow_host),
    }
    row = asyncio.run(_install(read_setup(options, complain), Path(folder), grants, replace))
    granted = _as_flags(row["grants"]) or "no files, variables or network"
    print(one_line(f"Installed {row['name']}, with {granted}.", 2_000))
    withheld = {kind: asked for kind, asked in row["asks"].items() if kind not in row["grants"]}
    if withheld:
        complain(
            "It asks for more than it was granted. If you trust it, install it again with "
            f"--replace {_as_flags(row['grants'] | withheld)}"
        )


@cli.command("remove", most_words=1)
@word("name", "NAME", "the plugin")
def remove(options: Options, name: str | None) -> None:
    """Remove a WASM plugin."""
    if name is None:
        raise UsageError("Usage: generalist plugins remove NAME")
    plugins = _plugins(read_setup(options, complain))
    kinds = {row["kind"] for row in plugins.installed(complain) if row["name"] == name}
    if kinds == {"python"}:
        raise UsageError(
            f"{name} is a Python extension. Uninstall its package, or add it to [plugins] disabled."
        )
    plugins.remove(name)
    print(f"Removed {one_line(name, 200)}.")


def _plugins(setup: Setup) -> Plugins:
    return Plugins(setup.surroundings(), setup.config[PluginSettings])


async def _install(setup: Setup, source: Path, grants: _Grants, replace: bool) -> JsonObject:
    async with aclosing(toolset_for_listing(setup, complain)) as toolset:
        taken = {tool.spec.name for tool in toolset.enabled()} | toolset.unavailable().keys()
    async with aclosing(_plugins(setup)) as plugins:
        return await plugins.install(source, grants, replace=replace, taken=taken)


def _detail(row: JsonObject) -> str:
    if row["grants"]:
        return f"[{_as_flags(row['grants'])}] {row['detail']}"
    return str(row["detail"])


def _as_flags(grants: _Grants) -> str:
    return " ".join(
        f"--allow-{kind} {shlex.quote(name)}" for kind, names in grants.items() for name in names
    )
