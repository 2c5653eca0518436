"""Subcommands for trust, SOPs and postures."""

from generalist.cli._subcommands.declaration import JSON, Subcommand, switch

SUBCOMMANDS = (
    Subcommand(
        "trust",
        "Load this project's own skills, from now on.",
        "_commands.instructions:trust",
        flags=[switch("--revoke", "stop loading them")],
        most_words=0,
    ),
    Subcommand(
        "sop list",
        "List your playbooks.",
        "_commands.instructions:list_sops",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "sop show",
        "Print a playbook as the agent reads it.",
        "_commands.instructions:show_sop",
        ("NAME", "its name"),
    ),
    Subcommand(
        "posture list",
        "List the installed postures, and which is on.",
        "_commands.instructions:list_postures",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
)
