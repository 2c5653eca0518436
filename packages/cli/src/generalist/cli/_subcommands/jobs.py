"""Subcommands for jobs and their workers."""

from argparse import SUPPRESS

from generalist.cli._subcommands.declaration import BUDGETS, DELIVER, JSON, Subcommand, flag, switch

_ID = ("ID", "a job's id, or the start of one")
_WAIT = switch("--wait", "wait for it to end, and exit as `run` would")

SUBCOMMANDS = (
    Subcommand(
        "jobs submit",
        "Queue a task for a worker, in a sandbox, and print its id.",
        "_commands.jobs:submit",
        ("PROMPT", "the task; piped input is added to it"),
        [_WAIT, *BUDGETS, DELIVER, JSON],
    ),
    Subcommand(
        "jobs list",
        "List the latest jobs.",
        "_commands.jobs:list_jobs",
        flags=[switch("--all", "not only the latest 50"), JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "jobs show", "Show a job and its answer.", "_commands.jobs:show", _ID, [_WAIT, JSON]
    ),
    Subcommand("jobs cancel", "Cancel a queued or running job.", "_commands.jobs:cancel", _ID),
    Subcommand(
        "jobs worker",
        "Run jobs and schedules until stopped. --policy is then the most that a job may have.",
        "_commands.jobs:serve",
        flags=[
            switch("--stop", "end this profile's worker instead"),
            flag("--lock", type=int, default=None, help=SUPPRESS),
        ],
        most_words=0,
    ),
)
