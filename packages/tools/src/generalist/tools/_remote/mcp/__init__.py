"""Tools from the user's MCP servers."""
