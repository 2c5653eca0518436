"""Subcommands for skills, drafts and packs."""

from generalist.cli._subcommands.declaration import JSON, Subcommand, flag, switch

_FORCE = switch("--force", "replace or remove local edits too, keeping a backup")
_OVERRIDES = (_FORCE, switch("--allow-unsafe", "go ahead in spite of serious findings"))
_WITHIN = (
    flag("--ref", default="", help="a Git branch, tag or full commit id"),
    flag("--path", default="", metavar="FOLDER", help="take only this folder of the source"),
)
_DRAFT = ("DRAFT", "its name")
_NAMES = ("NAME", "one skill or more")

SUBCOMMANDS = (
    Subcommand(
        "skills list",
        "List the skills in force, and where each comes from.",
        "_commands.skills:listing",
        flags=[switch("--pack", "list the packs instead"), JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "skills install",
        "Scan a source, and install its skills.",
        "_commands.skills:install",
        ("SOURCE", "a folder, a SKILL.md, an archive, a URL of such a file, or a Git URL"),
        [
            *_WITHIN,
            switch("--pack", "as a versioned pack of skills and postures"),
            flag("--name", default="", help="the pack's name, if not the source's"),
            *_OVERRIDES,
        ],
    ),
    Subcommand(
        "skills remove",
        "Remove skills of your own.",
        "_commands.skills:remove",
        _NAMES,
        [switch("--pack", "remove packs instead"), _FORCE],
    ),
    Subcommand(
        "skills audit",
        "Scan for unsafe patterns. The exit status is 1 if any is serious.",
        "_commands.skills:audit",
        ("WHAT", "skills, packs or sources; by default, all that is installed"),
        [*_WITHIN, JSON],
    ),
    Subcommand(
        "skills bundle",
        "Combine skills into one: NAME SKILL SKILL...",
        "_commands.skills:bundle",
        ("NAME", "the new skill's name, and then those of its parts"),
        [flag("--description", default="", metavar="TEXT", help="when to use it"), _FORCE],
    ),
    Subcommand(
        "skills seed",
        "Copy the bundled skills into your own folder, for editing.",
        "_commands.skills:seed",
        flags=[flag("--source", default="", metavar="DIR", help="another pool"), *_OVERRIDES],
    ),
    Subcommand(
        "curator list",
        "List the agent's drafts, and the backups of skills.",
        "_commands.curator:listing",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand("curator show", "Print a draft and its findings.", "_commands.curator:show", _DRAFT),
    Subcommand(
        "curator approve", "Make a draft a skill.", "_commands.curator:approve", _DRAFT, _OVERRIDES
    ),
    Subcommand("curator reject", "Delete drafts.", "_commands.curator:reject", _DRAFT),
    Subcommand(
        "curator archive",
        "Put skills out of use, in a backup.",
        "_commands.curator:archive",
        _NAMES,
    ),
    Subcommand(
        "curator backup",
        "Back up your skills, and print the backup's id.",
        "_commands.curator:backup",
        ("NAME", "only these"),
    ),
    Subcommand(
        "curator restore",
        "Bring back a skill's newest copy, or a whole backup.",
        "_commands.curator:restore",
        ("NAME", "a skill's name or a backup's id"),
        [_FORCE],
    ),
    Subcommand(
        "update",
        "Print the command that updates generalist, or refresh the packs.",
        "_commands.update:update",
        flags=[switch("--integrations", "refresh the packs from their sources"), *_OVERRIDES],
        most_words=0,
    ),
    Subcommand(
        "update integrations",
        "Refresh the installed packs from their sources.",
        "_commands.update:integrations",
        flags=_OVERRIDES,
        most_words=0,
    ),
)
