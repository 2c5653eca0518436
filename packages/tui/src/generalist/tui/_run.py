"""The entry points. Each imports Textual only when it is called."""

import importlib
import os
from typing import TYPE_CHECKING

from generalist.core import ChoiceAsked, ConfigError, TextAsked
from generalist.core._internal import Attachable
from generalist.tui._settings import TuiSettings

if TYPE_CHECKING:
    from generalist.render._internal import EarlyPrompt


async def run_tui(
    session: Attachable, *, settings: TuiSettings | None = None, prompt: str = ""
) -> None:
    """Attach to `session`, submit `prompt` if there is one, and show it until the user leaves.

    The session is started if it has not been, and may be in the middle of a turn. Raises
    `ConfigError` unless stdin and stdout are a terminal. That is restored however this ends: by
    leaving, by cancellation or by an error, which is raised again. You close the session.
    """
    await run_dashboard(session, settings or TuiSettings(), prompt)


async def run_dashboard(
    session: Attachable, settings: TuiSettings, prompt: str, early: "EarlyPrompt | None" = None
) -> None:
    """As `run_tui`. It takes the terminal, and what was typed, from the `early` prompt."""
    if not (os.isatty(0) and os.isatty(1)):
        raise ConfigError("The dashboard needs a terminal. Use line mode with pipes and files.")
    from generalist.render._internal import EventFeed
    from generalist.tui._app import Dashboard

    feed = EventFeed(session)
    try:
        dashboard = Dashboard(feed, settings, prompt)
        dashboard.early_prompt = early
        await dashboard.run_on_terminal()
    finally:
        feed.connection.detach()


def load_dashboard() -> None:
    """Do the slow imports of `run_tui` ahead of it, while there is something else to wait for."""
    importlib.import_module("generalist.tui._app")


async def ask_at_start(
    question: ChoiceAsked | TextAsked,
    *,
    note: str = "",
    secret: bool = False,
    settings: TuiSettings | None = None,
) -> str | None:
    """Ask one question before there is a session. `None` means that the user cancelled.

    The `note` is shown with it, and a `secret` answer is hidden as it is typed.
    """
    from generalist.tui import _first_start

    return await _first_start.ask_at_start(question, note=note, secret=secret, settings=settings)


async def pick_at_start(question: ChoiceAsked, settings: TuiSettings | None = None) -> str | None:
    """As `ask_at_start`, for a long list of options that typing filters."""
    from generalist.tui import _first_start

    return await _first_start.pick_at_start(question, settings)
