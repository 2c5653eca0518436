"""Errors as the user sees them: one line on stderr, and never a traceback."""

import json
import os
import sys
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.profile import Profile
from generalist.cli._console import exit_status
from generalist.core import ConfigError, GeneralistError, NotStored, Redactor
from generalist.core._internal import one_line


def complain(message: str) -> None:
    with suppress(OSError):  # the terminal has hung up
        print(f"generalist: {one_line(message, 2_000)}", file=sys.stderr)


def report(error: Exception) -> int:
    """Say what went wrong, and return the exit status for it."""
    if isinstance(error, UsageError | GeneralistError | OSError):
        complain(str(error))
    else:
        complain(log_crash(error))
    return (
        exit_status.BAD_USAGE
        if isinstance(error, UsageError | ConfigError | NotStored)
        else exit_status.FAILED
    )


def log_crash(error: BaseException) -> str:
    """Save the traceback, and return what to tell the user."""
    bug = f"This is a bug in generalist ({type(error).__name__})."
    try:
        profile = Profile.find()
        details = "".join(traceback.format_exception(error))
        path = profile.private_folder("logs") / f"crash-{int(time.time())}-{os.getpid()}.log"
        path.write_text(
            Redactor(profile.read_environment().secrets).mask(details), errors="replace"
        )
    except (OSError, ConfigError) as obstacle:
        return f"{bug} Its details could not be saved: {obstacle}"
    return f"{bug} Please report it, with {path}."


_LONGEST_CELL = 400


def print_rows(
    options: Options, rows: Sequence[Mapping[str, object]], *columns: str, empty: str
) -> None:
    """JSON has every key. People get `columns`, or `empty` on stderr if there is no row."""
    if options.json:
        print(json.dumps(rows, indent=2, default=str))
        return
    if not rows:
        complain(empty)
    cells = [[one_line(str(row[name]), _LONGEST_CELL) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
