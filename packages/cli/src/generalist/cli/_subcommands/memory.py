"""Subcommands for memory."""

from generalist.cli._subcommands.declaration import JSON, Subcommand, flag, positive

_HANDLER = "_commands.memory:manage"
_ID = ("ID", "an episode's id, or the start of one")
_QUERY = Subcommand(
    "memory query",
    "Search this scope's memory, best match first.",
    _HANDLER,
    ("QUERY", "any words"),
    [flag("--limit", type=positive, default=10, metavar="N", help="at most this many"), JSON],
)

SUBCOMMANDS = (
    Subcommand(
        "memory status",
        "Show what memory keeps in this scope.",
        _HANDLER,
        flags=[JSON],
        most_words=0,
        is_default=True,
    ),
    Subcommand("memory resume", "Start remembering turns in this scope.", _HANDLER, most_words=0),
    Subcommand("memory pause", "Stop remembering turns in this scope.", _HANDLER, most_words=0),
    _QUERY,
    _QUERY._replace(name="memory search", summary="The same as memory query."),
    Subcommand("memory show", "Print one episode.", _HANDLER, _ID, most_words=1),
    Subcommand("memory forget", "Erase one episode.", _HANDLER, _ID, most_words=1),
    Subcommand(
        "memory export",
        "Write this scope's memory as JSON.",
        _HANDLER,
        ("FILE", "a new file; without one, standard output"),
        most_words=1,
    ),
    Subcommand(
        "memory import",
        "Add an export, or notes such as MEMORY.md and USER.md, to this scope.",
        _HANDLER,
        ("FILE", "one file or more"),
    ),
)
