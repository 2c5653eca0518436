"""Subcommands for tasks, conversations, models and tools."""

from generalist.cli._subcommands.declaration import (
    BUDGETS,
    JSON,
    YES,
    Subcommand,
    flag,
    switch,
)

_ID = ("ID", "an id, the start of one, or a save's name")

SUBCOMMANDS = (
    Subcommand(
        "chat",
        "Open the dashboard, which is the default.",
        "_frontends.interactive:converse",
        ("PROMPT", "a first prompt, in quotes"),
        most_words=1,
    ),
    Subcommand(
        "run",
        "Do one task. The answer goes to stdout and progress to stderr.",
        "_frontends.run:run",
        ("PROMPT", "the task; piped input is added to it"),
        [
            flag("--query", metavar="TEXT", help="the task, as an option"),
            switch("--json", "print one JSON event a line instead"),
            flag("--record-trajectory", metavar="FILE", help="also write the events to this file"),
            *BUDGETS,
        ],
    ),
    Subcommand(
        "replay",
        "Show a recorded trajectory, calling no model and no tool.",
        "_commands.replay:replay",
        ("FILE", "what --record-trajectory wrote"),
        most_words=1,
    ),
    Subcommand(
        "sessions list",
        "List the conversations and saves of this scope.",
        "_commands.sessions:manage",
        flags=[switch("--interrupted", "only those that ended abruptly"), JSON],
    ),
    Subcommand(
        "sessions resume",
        "Go on with a conversation: the latest, unless one is named.",
        "_commands.sessions:manage",
        _ID,
        [switch("--last", "prefer the latest that was interrupted")],
    ),
    Subcommand(
        "sessions export",
        "Print a conversation as Markdown: the latest, unless one is named.",
        "_commands.sessions:manage",
        _ID,
    ),
    Subcommand(
        "sessions delete",
        "Delete a conversation or a save, after asking.",
        "_commands.sessions:manage",
        _ID,
        [YES],
    ),
    Subcommand(
        "model get",
        "Print the provider and the model that would be used.",
        "_commands.model:manage",
        flags=[JSON],
    ),
    Subcommand(
        "model set",
        "Make a model the default: MODEL, or PROVIDER [MODEL].",
        "_commands.model:manage",
        ("MODEL", "a model's id, after its provider's name if that is another"),
    ),
    Subcommand(
        "model list",
        "List the models that a server reports.",
        "_commands.model:manage",
        ("PROVIDER", "the provider in use, unless one is named"),
        [JSON],
    ),
    Subcommand(
        "checkpoints list",
        "List the turns and restores that changed this project's files.",
        "_commands.checkpoints:list_all",
        flags=[JSON],
        is_default=True,
    ),
    Subcommand(
        "checkpoints show",
        "Show a checkpoint's changes, or print one file as it was before them.",
        "_commands.checkpoints:show",
        ("ID [PATH]", "an id from `checkpoints list`, and a path from the project's root"),
    ),
    Subcommand(
        "checkpoints restore",
        "Put files back as they were before a checkpoint's changes.",
        "_commands.checkpoints:restore",
        ("ID [PATH...]", "an id from `checkpoints list`, and paths from the project's root"),
        [YES],
    ),
    Subcommand(
        "checkpoints prune",
        "Delete the checkpoints of this project and of those that are gone, after asking.",
        "_commands.checkpoints:prune",
        flags=[YES],
    ),
    Subcommand(
        "tools list",
        "List the tools that can run, and what the others lack.",
        "_commands.tools:manage",
        flags=[JSON],
    ),
    Subcommand(
        "mcp list", "List the configured MCP servers.", "_commands.mcp:manage", flags=[JSON]
    ),
    Subcommand(
        "mcp add",
        "Add an MCP server: NAME URL, or NAME -- COMMAND [ARGUMENT...].",
        "_commands.mcp:manage",
        ("WORD", "its name, and then its URL or, after --, its command"),
        [
            flag(
                "--env",
                dest="mcp_env",
                action="append",
                default=[],
                metavar="NAME=VALUE",
                help="for a command",
            ),
            flag(
                "--header",
                dest="mcp_headers",
                action="append",
                default=[],
                metavar="'NAME: VALUE'",
                help="for a URL",
            ),
        ],
    ),
    Subcommand(
        "mcp remove", "Remove an MCP server.", "_commands.mcp:manage", ("NAME", "the server")
    ),
    Subcommand(
        "mcp test",
        "Connect to MCP servers, signing in if need be, and list their tools.",
        "_commands.mcp:manage",
        ("NAME", "one server, and not all"),
    ),
)
