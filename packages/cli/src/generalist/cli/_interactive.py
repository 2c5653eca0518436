"""A conversation in a terminal."""

import asyncio
import shlex
import sys
from contextlib import suppress
from typing import Any

from generalist.cli import _exit
from generalist.cli._arguments import Options
from generalist.cli._failure import complain, log_crash
from generalist.cli._setup.assembly import assemble
from generalist.cli._signals import cancel_on_signals
from generalist.core import Session, StorageError, sanitise
from generalist.repl import run_repl


def converse(options: Options) -> int:
    return asyncio.run(_converse(options))


async def _converse(options: Options) -> int:
    session: Session | None = None

    def warn(message: str) -> None:
        (session.warn if session else complain)(message)

    def on_stray_error(loop: asyncio.AbstractEventLoop, problem: dict[str, Any]) -> None:
        error = problem.get("exception") or RuntimeError(problem["message"])
        warn(log_crash(error))

    cancel_on_signals()
    asyncio.get_running_loop().set_exception_handler(on_stray_error)
    assembled = await assemble(options, warn, recover=True)
    session, prompt = assembled.session, " ".join(options.prompt)
    try:
        async with session:
            outcome = await run_repl(session, settings=assembled.config.repl, prompt=prompt)
    except StorageError as error:
        raise StorageError(f"The end of this conversation was not saved. {error}") from None
    finally:
        _say_how_to_resume(options, session.status.conversation_id)
    return _exit.BY_OUTCOME[outcome]


def _say_how_to_resume(options: Options, conversation_id: str) -> None:
    if conversation_id:
        command = [
            options.program,
            *["--global"] * options.shared_scope,
            "--resume",
            conversation_id,
        ]
        with suppress(OSError):  # the terminal has hung up
            print(sanitise(f"To go on: {shlex.join(command)}"), file=sys.stderr, flush=True)
