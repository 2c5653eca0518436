"""Errors as the user sees them: one line on stderr, and never a traceback."""

import os
import sys
import time
import traceback
from contextlib import suppress

from generalist.cli import _exit
from generalist.cli._arguments import UsageError
from generalist.cli._setup.profile import Profile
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
        _exit.BAD_USAGE if isinstance(error, UsageError | ConfigError | NotStored) else _exit.FAILED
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
