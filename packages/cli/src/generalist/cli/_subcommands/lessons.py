"""Subcommands for lessons."""

from generalist.cli._subcommands.declaration import JSON, Subcommand

SUBCOMMANDS = (
    Subcommand(
        "lessons list",
        "List the notes and subagent roles that apply in this scope.",
        "_commands.lessons:manage",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "lessons history", "List the changes to lessons.", "_commands.lessons:manage", flags=[JSON]
    ),
    Subcommand(
        "lessons rollback",
        "Undo the last change to lessons, or go back to a version.",
        "_commands.lessons:manage",
        ("VERSION", "one from the history, such as L2"),
    ),
    Subcommand(
        "lessons remove",
        "Remove a lesson. A rollback brings it back.",
        "_commands.lessons:manage",
        ("NAME", "its name, or global:NAME"),
    ),
)
