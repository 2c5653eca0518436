"""Subcommands that serve editors and MCP clients."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS = (
    Subcommand(
        "acp",
        "Serve an editor over the Agent Client Protocol.",
        "_gateway.acp:serve",
        most_words=0,
    ),
    Subcommand(
        "mcp serve",
        "Offer the tools, and whole tasks, to an MCP client.",
        "_gateway.mcp:serve",
        most_words=0,
    ),
)
