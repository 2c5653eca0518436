"""`generalist tools list`: what can run, and what the rest lack. No model is needed."""

import asyncio
import shutil
import sys
from contextlib import aclosing

from generalist.cli._commands.declaring import Group, json_switch
from generalist.cli._config.options import Options
from generalist.cli._console.output import complain, print_json
from generalist.cli._wiring.setup import read_setup
from generalist.cli._wiring.toolset import toolset_for_listing
from generalist.core._internal import one_line

_LONGEST_LINE = 400

cli = Group("tools", "List the tools that can run, and what the others lack.")


@cli.command("list")
@json_switch
def list_tools(options: Options, as_json: bool) -> None:
    """List the tools that can run, and what the others lack."""
    rows = asyncio.run(_rows(options))
    if as_json:
        print_json([{"name": name, "ready": ready, "detail": text} for name, ready, text in rows])
        return
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _LONGEST_LINE
    names = max(len(name) for name, _, _ in rows)
    for name, is_ready, text in rows:
        start = f"{name:{names}}  {'ready' if is_ready else 'unavailable':11}  "
        # A remedy is never cut, because it may be a command to copy.
        room = max(width - len(start), 20) if is_ready else _LONGEST_LINE
        print(start + one_line(text, room))


async def _rows(options: Options) -> list[tuple[str, bool, str]]:
    """Each tool's name, whether it is ready, and its summary or else what it lacks."""
    setup = read_setup(options, complain)
    toolset = toolset_for_listing(setup, complain)
    setup.environment.export_network_settings()
    async with aclosing(toolset):
        await asyncio.gather(*filter(None, (each.startup() for each in toolset.extensions)))
        specs = (tool.spec for tool in toolset.enabled())
        ready = [(spec.name, True, spec.description.strip().partition("\n")[0]) for spec in specs]
        lacking = [(one_line(name, 80), False, why) for name, why in toolset.unavailable().items()]
    return sorted(ready) + sorted(lacking)
