"""`generalist update`: how to update the program, and refreshing the packs of skills."""

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from generalist.cli._commands.declaring import Group, switch
from generalist.cli._commands.skills import (
    NO_PACKS,
    may_be_refused,
    open_library,
    override_switches,
)
from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._wiring.setup import read_setup

_BUNDLE = "generalist-agent"

cli = Group("update", "Print the command that updates generalist, or refresh the packs.")


@cli.command("", most_words=0, is_default=True)
@switch("--integrations", help="refresh the packs from their sources")
@override_switches
def update(options: Options, integrations: bool, force: bool, allow_unsafe: bool) -> int | None:
    if integrations:
        return _refresh_packs(options, force, allow_unsafe)
    complain(
        "Nothing was contacted. `update --integrations` refreshes packs. For the program, run:"
    )
    print(" && ".join(map(shlex.join, _update_commands())))
    return exit_status.DONE


@cli.command("integrations", most_words=0)
@override_switches
def update_integrations(options: Options, force: bool, allow_unsafe: bool) -> int | None:
    """Refresh the installed packs from their sources."""
    return _refresh_packs(options, force, allow_unsafe)


@may_be_refused
def _refresh_packs(options: Options, force: bool, allow_unsafe: bool) -> int:
    packs = open_library(read_setup(options, complain)).packs
    if not packs.folders():
        complain(NO_PACKS)
    failures = packs.refresh(force=force, allow_unsafe=allow_unsafe)
    return exit_status.FAILED if failures else exit_status.DONE


def _update_commands() -> list[list[str]]:
    """What updates this very installation, going by the installer's own records."""
    package = metadata.distribution("generalist-cli")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    clone = None
    if "dir_info" in origin:  # It was installed from `packages/cli` in a folder on this machine.
        clone = Path(unquote(urlsplit(origin["url"]).path)).parent.parent
    pull = []
    if clone and (clone / ".git").exists():
        pull = [["git", "-C", str(clone), "pull"]]

    if Path(sys.prefix, "uv-receipt.toml").exists():
        return [*pull, ["uv", "tool", "upgrade", "--reinstall", _BUNDLE]]
    if clone and Path(sys.prefix).resolve() == (clone / ".venv").resolve():
        return [*pull, ["uv", "sync", "--inexact", "--project", str(clone)]]
    wanted = f"git+{origin['url']}" if "vcs_info" in origin else str(clone or _BUNDLE)
    if (package.read_text("INSTALLER") or "").strip() == "uv":
        return [*pull, ["uv", "pip", "install", "--python", sys.executable, "--upgrade", wanted]]
    return [*pull, [sys.executable, "-m", "pip", "install", "--upgrade", wanted]]
