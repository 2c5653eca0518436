"""The entry point. It imports little, so that `--version` and `--help` are instant."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from generalist.cli._arguments import Options, parse
from generalist.cli._console import exit_status
from generalist.cli._console.process import (
    drop_unwritable_output,
    leaving_no_trace,
    prepare_streams,
    without_collecting,
)
from generalist.cli._subcommands import SUBCOMMANDS
from generalist.cli._version import VERSION


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `generalist` command and return its exit status."""
    return _main("generalist", argv)


def main_repl(argv: Sequence[str] | None = None) -> int:
    """Run the `generalist-repl` command and return its exit status."""
    return _main("generalist-repl", argv)


def _main(program: str, argv: Sequence[str] | None) -> int:
    if argv is None:
        return _run(program, sys.argv[1:])
    with leaving_no_trace():
        return _run(program, argv)


def _run(program: str, argv: Sequence[str]) -> int:
    prepare_streams()
    try:
        status = _dispatch(program, argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return exit_status.INTERRUPTED
    except BrokenPipeError:
        return exit_status.FAILED  # the reader has gone, and there is nobody to tell
    except Exception as error:
        from generalist.cli._console.output import report

        return report(error)
    finally:
        drop_unwritable_output()
    return status


def _dispatch(program: str, argv: Sequence[str]) -> int:
    options = parse(argv, program)
    if options.version:
        print(f"generalist {VERSION}")
        return exit_status.DONE
    if options.licenses:
        from generalist.cli._upkeep.licenses import licenses

        print(licenses())
        return exit_status.DONE
    with without_collecting():
        command = _import_command(options)
    from asyncio import CancelledError

    from generalist.cli._config.profile import remove_litter

    remove_litter()
    try:
        return command(options)
    except CancelledError:
        return exit_status.INTERRUPTED


def _import_command(options: Options) -> Callable[[Options], int]:
    handler = (
        SUBCOMMANDS[options.command].handler
        if options.command
        else "_frontends.interactive:converse"
    )
    module, _, function = handler.partition(":")
    command: Callable[[Options], int] = getattr(import_module(f"generalist.cli.{module}"), function)
    return command
