"""Serving an editor over the Agent Client Protocol. The SDK is imported only once that begins."""

from generalist.gateway._extras import require
from generalist.gateway._sessions import Sessions


async def serve_acp(sessions: Sessions) -> None:
    """Answer an editor on stdin and stdout until stdin ends.

    Meanwhile, whatever else is printed goes to stderr. Cancelling it stops all that it started.
    """
    require("acp", "acp")
    from generalist.gateway._acp.server import serve

    await serve(sessions)
