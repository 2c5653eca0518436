"""Tools from the user's MCP servers."""

from generalist.tools._remote.mcp.extension import Mcp

__all__ = ["Mcp"]
