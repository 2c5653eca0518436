"""Subcommands for checking and keeping a profile."""

from generalist.cli._subcommands.declaration import JSON, YES, Subcommand, switch

_PROFILE = ("NAME", "the profile")

SUBCOMMANDS = (
    Subcommand(
        "doctor",
        "Check what can be missing or wrong, and print each fix.",
        "_upkeep.doctor.command:run",
        flags=[
            switch("--online", "also ask a provider on another machine, and start MCP servers"),
            switch("--tools-tokens", "rank the tools by their cost in the prompt instead"),
            JSON,
        ],
        most_words=0,
    ),
    Subcommand(
        "status",
        "Show the profile, project, model and policy in force.",
        "_commands.status:show",
        flags=[JSON],
        most_words=0,
    ),
    Subcommand(
        "debug memory",
        "Show the memory and threads of running sessions, and the size of each store.",
        "_commands.debug:show",
        flags=[JSON],
        most_words=0,
    ),
    Subcommand(
        "profiles list",
        "List the profiles. GENERALIST_HOME selects one.",
        "_commands.profiles:show",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "profiles create",
        "Make a profile with its own settings, keys, conversations and memory.",
        "_commands.profiles:create",
        _PROFILE,
        [switch("--copy", "start from this profile's config.toml and mcp.json")],
        most_words=1,
    ),
    Subcommand(
        "profiles path",
        "Print the GENERALIST_HOME of a profile: this one, unless one is named.",
        "_commands.profiles:path",
        _PROFILE,
        most_words=1,
    ),
    Subcommand(
        "profiles delete",
        "Delete a profile and all that it holds, after asking.",
        "_commands.profiles:delete",
        _PROFILE,
        [YES],
        most_words=1,
    ),
    Subcommand(
        "backup create",
        "Put the profile in one archive, and print its path.",
        "_commands.backup:create",
        ("PATH", "a new file or a folder; by default, the profile's backups/profile"),
        [switch("--keys", "include .generalist.env, MCP sign-ins and browser cookies")],
        most_words=1,
        is_default=True,
    ),
    Subcommand(
        "backup list",
        "List the backups kept in the profile, the newest first.",
        "_commands.backup:show",
        flags=[JSON],
        most_words=0,
    ),
    Subcommand(
        "backup restore",
        "Bring back a backup's files, asking before any is replaced.",
        "_commands.backup:restore",
        ("NAME", "a name from the list, or a path"),
        [switch("--missing", "bring back only the files that are gone"), YES],
        most_words=1,
    ),
    Subcommand(
        "completion",
        "Print the completion script for bash, zsh or fish.",
        "_commands.completion:show",
        ("SHELL", "bash, zsh or fish"),
        most_words=1,
    ),
)
