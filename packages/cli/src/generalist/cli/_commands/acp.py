"""`generalist acp`."""

import asyncio
import sys

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import Opener
from generalist.gateway import serve_acp


def serve(options: Options) -> int:
    if options.continue_latest or options.resume is not None:
        raise UsageError("The editor chooses each conversation. Leave out --continue and --resume.")
    if sys.stdin.isatty():
        complain("This is for an editor to start, and waits for one on stdin. Ctrl+D ends it.")
    asyncio.run(_serve(options))
    return exit_status.DONE


async def _serve(options: Options) -> None:
    cancel_on_signals()
    await serve_acp(Opener(options))
