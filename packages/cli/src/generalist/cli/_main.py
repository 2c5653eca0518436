"""The entry point. It imports little, so that `--version` and `--help` are instant."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from generalist.cli import _exit
from generalist.cli._arguments import Options, parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `generalist` command and return its exit status."""
    return _main("generalist", argv)


def main_repl(argv: Sequence[str] | None = None) -> int:
    """Run the `generalist-repl` command and return its exit status."""
    return _main("generalist-repl", argv)


def _main(program: str, argv: Sequence[str] | None) -> int:
    _prepare_streams()
    try:
        status = _dispatch(program, sys.argv[1:] if argv is None else argv)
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


def _dispatch(program: str, argv: Sequence[str]) -> int:
    options = parse(argv, program)
    if options.version or options.licenses:
        from generalist.cli import _about

        print(_about.version() if options.version else _about.licenses())
        return _exit.DONE
    # Imports make many objects and no garbage, so collecting during them is wasted time.
    gc.disable()
    command = _import_command(options)
    from asyncio import CancelledError

    gc.freeze()
    gc.enable()
    try:
        return command(options)
    except CancelledError:
        return _exit.INTERRUPTED


def _import_command(options: Options) -> Callable[[Options], int]:
    if options.command == "run":
        from generalist.cli._run.command import run

        return run
    if options.command:
        from generalist.cli._sessions import manage

        return manage
    from generalist.cli._interactive import converse

    return converse
