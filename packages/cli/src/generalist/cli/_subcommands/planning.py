"""Subcommands for schedules and the kanban board."""

from generalist.cli._subcommands.declaration import BUDGETS, DELIVER, JSON, Subcommand, flag

_SCHEDULE = ("ID", "a schedule's id, or the start of one")
_CARD = ("CARD", "a card's number")

SUBCOMMANDS = (
    Subcommand(
        "cron add",
        "Run a task as a job, on a schedule.",
        "_commands.cron:add",
        ("SCHEDULE PROMPT", 'such as: "30 9 * * mon-fri" "Summarise what was committed yesterday"'),
        [
            flag("--timezone", "--tz", default=None, metavar="ZONE", help="if not this machine's"),
            *BUDGETS,
            DELIVER,
            JSON,
        ],
    ),
    Subcommand(
        "cron list",
        "List the schedules of every project.",
        "_commands.cron:list_schedules",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand("cron pause", "Pause a schedule.", "_commands.cron:change", _SCHEDULE),
    Subcommand("cron resume", "Resume a schedule, from now.", "_commands.cron:change", _SCHEDULE),
    Subcommand("cron remove", "Remove a schedule.", "_commands.cron:change", _SCHEDULE),
    Subcommand(
        "kanban list",
        "Show this project's board.",
        "_commands.kanban:show_board",
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand(
        "kanban add",
        "Add a card to todo, and print its number.",
        "_commands.kanban:add",
        ("TEXT", "what is to be done; piped input is added to it"),
    ),
    Subcommand(
        "kanban show", "Show a card and its answer.", "_commands.kanban:show", _CARD, [JSON]
    ),
    Subcommand(
        "kanban move",
        "Move a card to todo, doing, done or failed.",
        "_commands.kanban:move",
        ("CARD COLUMN", "a card's number, and where it goes"),
    ),
    Subcommand(
        "kanban run",
        "Hand cards to workers, each as a job.",
        "_commands.kanban:hand",
        ("CARD", "their numbers, or `todo` for that whole column"),
        [*BUDGETS, DELIVER],
    ),
    Subcommand("kanban remove", "Remove a card.", "_commands.kanban:remove", _CARD),
)
