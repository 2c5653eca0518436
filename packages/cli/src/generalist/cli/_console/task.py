"""The task: from the command line, from a pipe, or both."""

import select
import sys

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console.output import complain
from generalist.core._internal import decode

_MOST_PIPED_BYTES = 8 * 1024 * 1024
_PATIENCE = 3.0


def read_task(options: Options) -> tuple[str, str]:
    """What the command line gave, and what was piped in."""
    given = " ".join(word for word in (options.query, *options.prompt) if word and word != "-")
    piped = _read_pipe()
    if given.strip() or piped.strip():
        return given, piped
    if options.local:
        raise UsageError(f"There is no task: {options.local!r} was read as the model for --local.")
    example = f'generalist {options.command} "the task"'
    raise UsageError(f"There is no task. Pipe one in, or give it: {example}")


def read_whole_task(options: Options) -> str:
    return "\n\n".join(filter(None, read_task(options)))


def _read_pipe() -> str:
    if sys.stdin.isatty():
        return ""
    try:
        if not select.select([sys.stdin], [], [], _PATIENCE)[0]:
            complain("Waiting for piped input. If there is none, add: < /dev/null")
        data = sys.stdin.buffer.read(_MOST_PIPED_BYTES + 1)
    except OSError:
        return ""  # `nohup` leaves a stdin that cannot be read
    remedy = "Save it to a file, and name that file in the task."
    if len(data) > _MOST_PIPED_BYTES:
        raise UsageError(f"The piped input is over the limit of 8 MiB. {remedy}")
    text = decode(data)
    if text is None:
        raise UsageError(f"The piped input is not text. {remedy}")
    return text.rstrip("\r\n")
