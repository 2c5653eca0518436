"""Choosing between the dashboard and line mode, and what is said once either has gone."""

import os
import shlex
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from generalist.cli._config.options import Options
from generalist.core import sanitise
from generalist.repl import ReplSettings
from generalist.tui import TuiSettings

if TYPE_CHECKING:
    from generalist.cli._config.settings import Warn
    from generalist.core import Session
    from generalist.core._internal import TurnOutcome
    from generalist.gateway._internal import RemoteSession
    from generalist.render._internal import EarlyPrompt


class FrontEnd(NamedTuple):
    """`program` is `generalist` or `generalist-repl`."""

    program: str
    tui: TuiSettings
    repl: ReplSettings

    @classmethod
    def read(cls, options: Options, program: str, warn: "Warn") -> "FrontEnd":
        """With the settings in the profile, for a command that has opened no session."""
        from generalist.cli._config.profile import Profile
        from generalist.cli._config.settings import load_config

        profile = Profile.find()
        config = load_config(profile, profile.read_environment(), options, warn)
        return cls(program, config[TuiSettings], config[ReplSettings])

    @property
    def dashboard(self) -> TuiSettings | None:
        """Its settings, or `None` if the conversation is to be in lines."""
        is_wanted = may_use_dashboard(self.program) and not self.tui.terminal_scroll_mode
        return self.tui if is_wanted else None

    async def show(
        self, session: "Session | RemoteSession", prompt: str, early: "EarlyPrompt | None" = None
    ) -> "TurnOutcome":
        """The front end takes over from the `early` prompt, which is closed by the end."""
        if early is None:
            return await self._run(session, prompt, None)
        if early.look.fills_screen != bool(self.dashboard):
            early.close()  # It was chosen before the settings were checked.
        with closing(early):
            return await self._run(session, prompt, early)

    async def _run(
        self, session: "Session | RemoteSession", prompt: str, early: "EarlyPrompt | None"
    ) -> "TurnOutcome":
        if not self.dashboard:
            from generalist.repl._internal import run_line_mode

            return await run_line_mode(session, self.repl, prompt, early)
        from generalist.tui._internal import run_dashboard

        await run_dashboard(session, self.tui, prompt, early)
        return "done"


def may_use_dashboard(program: str) -> bool:
    capable = os.environ.get("TERM", "") not in ("", "dumb") and all(map(os.isatty, (0, 1, 2)))
    return capable and program == "generalist"


def say_how_to_resume(options: Options, program: str, conversation_id: str) -> None:
    if conversation_id:
        scope = ["--global"] if options.shared_scope else []
        directory = ["-C", options.directory] if options.directory else []
        worktree = ["--worktree", options.worktree] if options.worktree else []
        command = shlex.join([program, *directory, *scope, *worktree, "--resume", conversation_id])
        say_last(f"To go on: {command}")


def say_last(text: str) -> None:
    with suppress(OSError):  # The terminal may have hung up.
        print(sanitise(text), file=sys.stderr, flush=True)
