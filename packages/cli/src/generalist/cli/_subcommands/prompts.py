"""Subcommands for trust, SOPs and postures."""

from generalist.cli._subcommands.declaration import JSON, Subcommand, switch

SUBCOMMANDS = (
    Subcommand(
        "trust",
        "Load this project's own skills, from now on.",
        "_prompts:trust",
        flags=[switch("--revoke", "stop loading them")],
        most_words=0,
    ),
    Subcommand(
        "sop list",
        "List your playbooks.",
        "_prompts:list_sops",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "sop show",
        "Print a playbook as the agent reads it.",
        "_prompts:show_sop",
        ("NAME", "its name"),
    ),
    Subcommand(
        "posture list",
        "List the installed postures, and which is on.",
        "_prompts:list_postures",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
)
