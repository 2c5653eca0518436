"""Choosing the way to talk that suits stdin and stdout, and importing only that one."""

import os

from generalist.core import Session
from generalist.core._internal import TurnOutcome
from generalist.repl._settings import ReplSettings


async def run_repl(
    session: Session, *, settings: ReplSettings | None = None, prompt: str = ""
) -> TurnOutcome:
    """Start `session`, submit `prompt` if there is one, and converse on stdin and stdout.

    At a terminal this returns "done" when the user leaves. Fed from a pipe or a file, it returns
    the worst outcome of its turns, and a command that fails counts as "failed". It handles SIGINT
    while it runs, and restores the terminal however it ends. The caller closes the session.
    """
    from generalist.repl._look import can_redraw

    if not os.isatty(0):
        from generalist.repl._plain.pipe import run_piped

        return await run_piped(session, prompt)
    if can_redraw():
        from generalist.repl._live.app import LineMode

        await LineMode(session, settings or ReplSettings()).run(prompt)
    else:
        from generalist.repl._plain.teletype import Teletype

        await Teletype(session).run(prompt)
    return "done"
