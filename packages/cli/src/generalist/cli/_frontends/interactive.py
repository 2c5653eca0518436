"""A conversation whose session is in this process: piped line mode, or one with no socket."""

import asyncio
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals, drop_unwritable_output
from generalist.cli._frontends.before_session import with_conversation, with_provider
from generalist.cli._frontends.first_policy import FirstPolicyQuestion
from generalist.cli._frontends.showing import FrontEnd, say_how_to_resume
from generalist.cli._frontends.warnings import NOT_SAVED, Warnings
from generalist.cli._wiring.session import WiredSession, open_from_options
from generalist.cli._wiring.toolset import Additions
from generalist.core import Event, MissingKey, Notice, StorageError
from generalist.repl import ReplSettings
from generalist.tui import TuiSettings

if TYPE_CHECKING:
    from generalist.render._internal import EarlyPrompt


def converse(options: Options, prompt: str, program: str) -> int:
    """`program` is `generalist` or `generalist-repl`. Returns the exit status."""
    return asyncio.run(converse_here(options, prompt, program))


async def converse_here(
    options: Options,
    prompt: str,
    program: str,
    early_warnings: Sequence[str] = (),
    early: "EarlyPrompt | None" = None,
) -> int:
    cancel_on_signals()
    warnings = Warnings(early_warnings)
    policy_question = FirstPolicyQuestion()
    at_terminal = os.isatty(0)
    additions = Additions(
        [policy_question],
        asks_without_sandbox=at_terminal,
        asks_for_trust=at_terminal,
        is_piped=not at_terminal,
        at_terminal=at_terminal,
    )
    with warnings.printed_on_failure():
        wired = await _open(options, program, warnings, additions)
    if wired is None:
        return exit_status.INTERRUPTED
    session = wired.session
    warnings.show_in(session)
    front_end = FrontEnd(program, wired.config[TuiSettings], wired.config[ReplSettings])
    try:
        async with session:
            if at_terminal:
                await policy_question.prepare(wired)
            outcome = await front_end.show(session, prompt, early)
            session.subscribe(_say_last_warning)
    except StorageError as error:
        raise StorageError(f"{NOT_SAVED} {error}") from None
    finally:
        say_how_to_resume(options, program, session.status.conversation_id)
        drop_unwritable_output()  # A terminal that has hung up is no failure.
    return exit_status.BY_OUTCOME[outcome]


def _say_last_warning(event: Event) -> None:
    """The front end has gone, but closing can still go wrong, as in an `agent_end` hook."""
    if isinstance(event, Notice) and event.level != "info":
        complain(event.text)


async def _open(
    options: Options, program: str, warnings: Warnings, additions: Additions
) -> WiredSession | None:
    """If no provider is ready, some are offered first. `None` means that the user left."""
    chosen = await with_conversation(options, program, warnings.add)
    if chosen is None:
        return None
    try:
        return await open_from_options(chosen, warnings.add, additions, recover=True)
    except MissingKey as missing:
        chosen = await with_provider(chosen, program, warnings.add, missing)
    if chosen is None:
        return None
    return await open_from_options(chosen, warnings.add, additions, recover=True)
