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
        "_skills.managing:listing",
        flags=[switch("--pack", "list the packs instead"), JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "skills install",
        "Scan a source, and install its skills.",
        "_skills.managing:install",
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
        "_skills.managing:remove",
        _NAMES,
        [switch("--pack", "remove packs instead"), _FORCE],
    ),
    Subcommand(
        "skills audit",
        "Scan for unsafe patterns. The exit status is 1 if any is serious.",
        "_skills.managing:audit",
        ("WHAT", "skills, packs or sources; by default, all that is installed"),
        [*_WITHIN, JSON],
    ),
    Subcommand(
        "skills bundle",
        "Combine skills into one: NAME SKILL SKILL...",
        "_skills.managing:bundle",
        ("NAME", "the new skill's name, and then those of its parts"),
        [flag("--description", default="", metavar="TEXT", help="when to use it"), _FORCE],
    ),
    Subcommand(
        "skills seed",
        "Copy the bundled skills into your own folder, for editing.",
        "_skills.managing:seed",
        flags=[flag("--source", default="", metavar="DIR", help="another pool"), *_OVERRIDES],
    ),
    Subcommand(
        "curator list",
        "List the agent's drafts, and the backups of skills.",
        "_skills.curating:listing",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand("curator show", "Print a draft and its findings.", "_skills.curating:show", _DRAFT),
    Subcommand(
        "curator approve", "Make a draft a skill.", "_skills.curating:approve", _DRAFT, _OVERRIDES
    ),
    Subcommand("curator reject", "Delete drafts.", "_skills.curating:reject", _DRAFT),
    Subcommand(
        "curator archive", "Put skills out of use, in a backup.", "_skills.curating:archive", _NAMES
    ),
    Subcommand(
        "curator backup",
        "Back up your skills, and print the backup's id.",
        "_skills.curating:backup",
        ("NAME", "only these"),
    ),
    Subcommand(
        "curator restore",
        "Bring back a skill's newest copy, or a whole backup.",
        "_skills.curating:restore",
        ("NAME", "a skill's name or a backup's id"),
        [_FORCE],
    ),
    Subcommand(
        "update",
        "Print the command that updates generalist, or refresh the packs.",
        "_skills.updating:update",
        flags=[switch("--integrations", "refresh the packs from their sources"), *_OVERRIDES],
        most_words=0,
    ),
    Subcommand(
        "update integrations",
        "Refresh the installed packs from their sources.",
        "_skills.updating:integrations",
        flags=_OVERRIDES,
        most_words=0,
    ),
)
