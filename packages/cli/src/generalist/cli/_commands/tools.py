"""`generalist tools list`: what can run, and what the rest lack. No model is needed."""

import asyncio
import json
import shutil
import sys
from contextlib import aclosing
from typing import NoReturn

from generalist.cli._arguments import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.toolset import equip
from generalist.core._internal import one_line

_LONGEST_LINE = 400


def manage(options: Options) -> int:
    rows = asyncio.run(_rows(options))
    if options.json:
        listed = [{"name": name, "ready": ready, "detail": text} for name, ready, text in rows]
        print(json.dumps(listed, indent=2))
        return exit_status.DONE
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _LONGEST_LINE
    names = max(len(name) for name, _, _ in rows)
    for name, is_ready, text in rows:
        start = f"{name:{names}}  {'ready' if is_ready else 'unavailable':11}  "
        # A remedy is never cut, because it may be a command to copy.
        print(start + one_line(text, max(width - len(start), 20) if is_ready else _LONGEST_LINE))
    return exit_status.DONE


async def _rows(options: Options) -> list[tuple[str, bool, str]]:
    place, environment, config = read_setup(options, complain)
    toolset = equip(config, place, environment, complain, no_agent)
    environment.export_network_settings()
    async with aclosing(toolset):
        await asyncio.gather(*filter(None, (each.startup() for each in toolset.extensions)))
        specs = (tool.spec for tool in toolset.enabled())
        ready = [(spec.name, True, spec.description.strip().partition("\n")[0]) for spec in specs]
        lacking = [(one_line(n, 80), False, why) for n, why in toolset.unavailable().items()]
    return sorted(ready) + sorted(lacking)


def no_agent() -> NoReturn:
    raise RuntimeError("Listing the tools runs none of them.")
