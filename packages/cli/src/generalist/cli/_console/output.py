"""How commands print. Results go to stdout; remarks and errors go to stderr, one line each."""

import json
import os
import sys
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from generalist.cli._config.options import UsageError
from generalist.cli._config.profile import Profile
from generalist.cli._console import exit_status
from generalist.core import ConfigError, GeneralistError, NotStored, Redactor, TableShown, sanitise
from generalist.core._internal import one_line

_LONGEST_LINE = 2_000


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_columns(rows: Iterable[Iterable[object]], *, longest_cell: int = 400) -> None:
    """Align the cells, and make each one line that is safe to show."""
    cells = [[one_line(str(cell), longest_cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_table(table: TableShown, *columns: str, heading: bool = False, empty: str = "") -> None:
    """The table that a slash command would show: all of it, or only the named `columns`.

    Its note is left to the caller, since it often names keys or slash commands. If there is no
    row, `empty` goes to stderr.
    """
    if not table.rows:
        if empty:
            complain(empty)
        return
    rows = [table.columns, *table.rows] if heading else table.rows
    indexes = [table.columns.index(name) for name in columns or table.columns]
    print_columns(([row[index] for index in indexes] for row in rows), longest_cell=_LONGEST_LINE)


def print_rows(
    rows: Sequence[Mapping[str, object]], *columns: str, as_json: bool, empty: str
) -> None:
    """JSON has every key. People get `columns`, or `empty` on stderr if there is no row."""
    if as_json:
        print_json(rows)
    elif rows:
        print_columns([row[name] for name in columns] for row in rows)
    else:
        complain(empty)


def print_details(fields: Mapping[str, object], *texts: str) -> None:
    """Those of the fields that have a value, and then each text as a paragraph."""
    width = max(map(len, fields))
    for name, value in fields.items():
        if value:
            print(f"{name:{width}}  {one_line(str(value), _LONGEST_LINE)}")
    for text in filter(None, texts):
        print(f"\n{sanitise(text)}")


def complain(message: str) -> None:
    """Tell the user something that is not the command's result."""
    with suppress(OSError):  # The terminal may have hung up.
        print(f"generalist: {one_line(message, _LONGEST_LINE)}", file=sys.stderr)


def log(message: str) -> None:
    """As `complain`, with the time, for a service whose output is read later."""
    complain(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")


def report(error: Exception) -> int:
    """Say what went wrong, never with a traceback, and return the exit status for it."""
    if isinstance(error, UsageError | GeneralistError | OSError):
        complain(str(error))
    else:
        complain(log_crash(error))
    if isinstance(error, UsageError | ConfigError | NotStored):
        return exit_status.BAD_USAGE
    return exit_status.FAILED


def log_crash(error: BaseException) -> str:
    """Save the traceback, and return what to tell the user."""
    bug = f"This is a bug in generalist ({type(error).__name__})."
    try:
        profile = Profile.find()
        details = "".join(traceback.format_exception(error))
        path = profile.private_folder("logs") / f"crash-{int(time.time())}-{os.getpid()}.log"
        redactor = Redactor(profile.read_environment().secrets)
        path.write_text(redactor.mask(details), encoding="utf-8", errors="replace")
    except (OSError, ConfigError) as obstacle:
        return f"{bug} Its details could not be saved: {obstacle}"
    return f"{bug} Please report it, with {path}."
