"""Subcommands that serve editors and MCP clients."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS = (
    Subcommand(
        "acp",
        "Serve an editor over the Agent Client Protocol.",
        "_commands.acp:serve",
        most_words=0,
    ),
    Subcommand(
        "mcp serve",
        "Offer the tools, and whole tasks, to an MCP client.",
        "_commands.mcp:serve",
        most_words=0,
    ),
)
