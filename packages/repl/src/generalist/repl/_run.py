"""Choosing the way to talk that suits stdin and stdout, and importing only that one."""

import importlib
import os
from typing import TYPE_CHECKING

from generalist.core._internal import Attachable, TurnOutcome
from generalist.repl._settings import ReplSettings

if TYPE_CHECKING:
    from generalist.render._internal import EarlyPrompt, EventFeed


async def run_repl(
    session: Attachable, *, settings: ReplSettings | None = None, prompt: str = ""
) -> TurnOutcome:
    """Attach to `session`, submit `prompt` if there is one, and converse on stdin and stdout.

    The session is started if it has not been, and may be in the middle of a turn. At a terminal
    this returns "done" when the user leaves. Fed from a pipe or a file, it returns the worst
    outcome of its turns, and a command that fails counts as "failed". It handles SIGINT while it
    runs, and restores the terminal however it ends. The caller closes the session.
    """
    return await run_line_mode(session, settings or ReplSettings(), prompt)


async def run_line_mode(
    session: Attachable, settings: ReplSettings, prompt: str, early: "EarlyPrompt | None" = None
) -> TurnOutcome:
    """As `run_repl`. It takes what was typed from the `early` prompt, which the caller closes."""
    from generalist.render._internal import EventFeed

    feed = EventFeed(session)
    try:
        return await _converse(feed, settings, prompt, early)
    finally:
        feed.connection.detach()


def load_line_mode() -> None:
    """Do the slow imports of `run_repl` ahead of it, while there is something else to wait for."""
    from generalist.repl._terminal import can_redraw

    name = "_live.app" if can_redraw() else "_plain.terminal"
    importlib.import_module(f"generalist.repl.{name}")


async def _converse(
    feed: "EventFeed", settings: ReplSettings, prompt: str, early: "EarlyPrompt | None"
) -> TurnOutcome:
    from generalist.repl._terminal import can_redraw

    if not os.isatty(0):
        from generalist.repl._plain.pipe import PipedConversation

        return await PipedConversation(feed).run(prompt)
    if can_redraw():
        from generalist.repl._live.app import LivePrompt

        await LivePrompt(feed, settings).run(prompt, early)
    else:
        from generalist.repl._plain.terminal import PlainTerminal

        await PlainTerminal(feed).run(prompt)
    return "done"
