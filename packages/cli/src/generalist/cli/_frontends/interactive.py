"""A conversation in a terminal."""

import asyncio
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from generalist.cli._arguments import Options
from generalist.cli._config.profile import Profile
from generalist.cli._config.settings import Config, load_config
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, log_crash
from generalist.cli._console.process import cancel_on_signals, drop_unwritable_output
from generalist.cli._wiring.session import Assembled, assemble
from generalist.core import (
    Event,
    GeneralistError,
    MissingKey,
    Notice,
    Session,
    StorageError,
    sanitise,
)
from generalist.core._internal import PolicySettings, TurnOutcome
from generalist.repl import ReplSettings, run_repl
from generalist.tui import TuiSettings, run_tui

_TRY_SCOPED = (
    "Recommended: Shift+Tab switches to the scoped policy, in which the agent works unasked in a "
    "sandbox, and /undo restores all but ignored files. To start with it, set "
    'mode = "scoped" under [policy].'
)


def converse(options: Options) -> int:
    return asyncio.run(_converse(options))


async def _converse(options: Options) -> int:
    session: Session | None = None
    early: list[str] = []

    def warn(message: str) -> None:
        (session.warn if session else early.append)(message)

    def on_stray_error(loop: asyncio.AbstractEventLoop, problem: dict[str, Any]) -> None:
        error = problem.get("exception") or RuntimeError(problem["message"])
        warn(log_crash(error))

    cancel_on_signals()
    asyncio.get_running_loop().set_exception_handler(on_stray_error)
    try:
        assembled = await _assemble(options, warn)
    except GeneralistError:
        for message in dict.fromkeys(early):
            complain(message)
        raise
    if assembled is None:
        return exit_status.INTERRUPTED
    session = assembled.session
    for message in dict.fromkeys(early):
        session.warn(message)
    try:
        async with session:
            await _recommend_sandbox(assembled)
            outcome = await _show(session, assembled.config, options)
            session.subscribe(_say_last_warning)
    except StorageError as error:
        raise StorageError(f"The end of this conversation was not saved. {error}") from None
    finally:
        _say_how_to_resume(options, session.status.conversation_id)
        drop_unwritable_output()  # a terminal that has hung up is no failure
    return exit_status.BY_OUTCOME[outcome]


def _say_last_warning(event: Event) -> None:
    """The front end has gone, but closing can still go wrong, as in an `agent_end` hook."""
    if isinstance(event, Notice) and event.level != "info":
        with suppress(OSError):  # the terminal has hung up
            complain(event.text)


async def _assemble(options: Options, warn: Callable[[str], None]) -> Assembled | None:
    try:
        return await assemble(options, warn, recover=True)
    except MissingKey:
        profile = Profile.find()
        config = load_config(profile, profile.read_environment(), options, warn)
        if not _wants_dashboard(options, config):
            raise
    from generalist.cli._frontends.first_start import offer_providers

    chosen = await offer_providers(options, config[TuiSettings])
    return await assemble(options, warn, recover=True) if chosen else None


async def _recommend_sandbox(assembled: Assembled) -> None:
    is_unchosen = "mode" not in assembled.config[PolicySettings].model_fields_set
    if (
        assembled.is_first
        and is_unchosen
        and os.isatty(0)
        and not await assembled.sandbox.problem()
    ):
        assembled.session.warn(_TRY_SCOPED)


async def _show(session: Session, config: Config, options: Options) -> TurnOutcome:
    prompt = " ".join(options.prompt)
    if not _wants_dashboard(options, config):
        return await run_repl(session, settings=config[ReplSettings], prompt=prompt)
    await run_tui(session, settings=config[TuiSettings], prompt=prompt)
    return "done"


def _wants_dashboard(options: Options, config: Config) -> bool:
    capable = os.environ.get("TERM", "") not in ("", "dumb") and all(map(os.isatty, (0, 1, 2)))
    return (
        capable and options.program == "generalist" and not config[TuiSettings].terminal_scroll_mode
    )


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
