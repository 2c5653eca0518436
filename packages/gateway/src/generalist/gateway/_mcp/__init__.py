"""Serving an MCP client. The SDK is imported only once serving begins."""

from collections.abc import Callable
from pathlib import Path

from generalist.gateway._extras import require
from generalist.gateway._sessions import Sessions


async def serve_mcp(sessions: Sessions, cwd: Path, *, warn: Callable[[str], None]) -> None:
    """Offer the tools of `cwd`, and whole tasks, on stdin and stdout until stdin ends.

    Meanwhile, whatever else is printed goes to stderr. Cancelling it stops all that it started.
    """
    require("mcp", "mcp")
    from generalist.gateway._mcp.server import serve

    await serve(sessions, cwd, warn)
