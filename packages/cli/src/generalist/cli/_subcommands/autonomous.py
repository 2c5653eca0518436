"""The subcommand that works through TODO.md."""

from generalist.cli._subcommands.declaration import Subcommand, amount, flag, positive

SUBCOMMANDS = (
    Subcommand(
        "autonomous",
        "Work through TODO.md on a branch, committing what passes the tests.",
        "_commands.autonomous:run",
        flags=[
            flag("--test", default="", metavar="COMMAND", help="what must pass before a commit"),
            flag("--branch", default="generalist/autonomous", help="default: %(default)s"),
            flag("--max-items", type=positive, default=None, metavar="N", help="try only so many"),
            flag(
                "--max-failures",
                type=positive,
                default=3,
                metavar="N",
                help="stop after so many in a row (default: %(default)s)",
            ),
            flag("--max-turns", type=positive, metavar="N", help="the replies for each try"),
            flag("--max-cost", type=amount, metavar="USD", help="for the whole run"),
            flag("--timeout", type=amount, metavar="SECONDS", help="for the whole run"),
        ],
        most_words=0,
    ),
)
