"""The entry point. It imports little, so that `--version` and `--help` are instant."""

import gc
import io
import os
import sys
from collections.abc import Sequence

from generalist.cli import _exit
from generalist.cli._arguments import UsageError, parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `generalist` command and return its exit status."""
    _prepare_streams()
    try:
        status = _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _exit.INTERRUPTED
    except BrokenPipeError:
        # The reader has gone. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _exit.FAILED
    except Exception as error:
        from generalist.cli._failure import report

        return report(error)
    return status


def _prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller, as with `>&-`
            setattr(
                sys,
                name,
                os.fdopen(os.open(os.devnull, os.O_RDWR), "r" if name == "stdin" else "w"),
            )
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")


def _dispatch(argv: Sequence[str]) -> int:
    options = parse(argv)
    if options.version or options.licenses:
        from generalist.cli import _about

        print(_about.version() if options.version else _about.licenses())
        return _exit.DONE
    if options.command is None:
        raise UsageError('Give a task, as in: generalist run "count the lines of Python here".')

    # Imports make many objects and no garbage, so collecting during them is wasted time.
    gc.disable()
    from generalist.cli._run.command import run

    gc.freeze()
    gc.enable()
    return run(options)
