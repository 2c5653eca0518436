"""`generalist update`."""

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from generalist.cli._arguments import Options
from generalist.cli._commands.skills import Job, handler
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain

_BUNDLE = "generalist-agent"


def update(options: Options) -> int:
    if options.integrations:
        return integrations(options)
    complain(
        "Nothing was contacted. `update --integrations` refreshes packs. For the program, run:"
    )
    print(" && ".join(map(shlex.join, _commands())))
    return exit_status.DONE


@handler
def integrations(job: Job) -> int:
    if not job.library.packs.folders():
        complain("There are no packs. Add one with `generalist skills install --pack SOURCE`.")
    return exit_status.FAILED if job.library.packs.refresh(**job.overrides) else exit_status.DONE


def _commands() -> list[list[str]]:
    """What updates this very installation, going by the installer's own records."""
    package = metadata.distribution("generalist-cli")
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    project = (
        Path(unquote(urlsplit(origin["url"]).path)).parent.parent if "dir_info" in origin else None
    )
    pull = [["git", "-C", str(project), "pull"]] if project and (project / ".git").exists() else []
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return [*pull, ["uv", "tool", "upgrade", "--reinstall", _BUNDLE]]
    if project and Path(sys.prefix).resolve() == (project / ".venv").resolve():
        return [*pull, ["uv", "sync", "--inexact", "--project", str(project)]]
    wanted = f"git+{origin['url']}" if "vcs_info" in origin else str(project or _BUNDLE)
    if (package.read_text("INSTALLER") or "").strip() == "uv":
        return [*pull, ["uv", "pip", "install", "--python", sys.executable, "--upgrade", wanted]]
    return [*pull, [sys.executable, "-m", "pip", "install", "--upgrade", wanted]]
