"""`generalist mcp serve`."""

import asyncio
import os
import sys
from pathlib import Path

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._gateway.opening import Opener
from generalist.cli._signals import cancel_on_signals
from generalist.gateway import serve_mcp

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
    return _exit.DONE


async def _serve(options: Options) -> None:
    cancel_on_signals()
    sessions = Opener(options, needs_model=False, unattended=True)
    await serve_mcp(sessions, Path.cwd(), warn=complain)
