"""Front ends with no terminal. Each imports its own dependencies only once it is used."""

from generalist.gateway._acp import serve_acp
from generalist.gateway._mcp import serve_mcp
from generalist.gateway._sessions import Opened, Seat, Sessions

__all__ = [
    "Opened",
    "Seat",
    "Sessions",
    "serve_acp",
    "serve_mcp",
]
