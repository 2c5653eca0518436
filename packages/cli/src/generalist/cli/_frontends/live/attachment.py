"""One terminal's time with a live session: connecting, showing it, and leaving it."""

import asyncio
import os
import signal
from dataclasses import replace
from pathlib import Path

from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import drop_unwritable_output, without_collecting
from generalist.cli._frontends.live.finding import live_sessions
from generalist.cli._frontends.live.flags import flags_of
from generalist.cli._frontends.live.upgrades import UPGRADED, was_upgraded
from generalist.cli._frontends.showing import FrontEnd, say_how_to_resume, say_last
from generalist.cli._frontends.warnings import Warnings
from generalist.core import GeneralistError, Submit
from generalist.core._internal import Departure
from generalist.gateway._internal import RemoteSession, SessionUnreachable, VersionMismatch
from generalist.host.live_sessions import LiveSession
from generalist.render._internal import EarlyPrompt

_SECONDS_TO_ANSWER = 60
_SECONDS_TO_EXIT = 5
_SECONDS_BETWEEN_TRIES = 0.02


async def connect(live: LiveSession) -> RemoteSession | None:
    """`None` once the session has ended. One that is starting or closing is waited for."""
    try:
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            while live.is_alive():
                try:
                    with without_collecting():
                        return await RemoteSession.connect(live.connect())
                except VersionMismatch:
                    raise
                except (OSError, SessionUnreachable):
                    await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
    except TimeoutError:
        raise SessionUnreachable(
            f"{live.shown_id} is running, but does not answer. End it with `generalist sessions "
            f"stop {live.shown_id}`, and attach again to go on from its journal."
        ) from None
    return None


async def hand_over_task(remote: RemoteSession, task: str) -> None:
    remote.attach(lambda event: None).send(Submit(task, follow_up=True))
    await remote.leave("detached")


async def show_until_left(
    live: LiveSession,
    remote: RemoteSession,
    front_end: FrontEnd,
    options: Options,
    prompt: str,
    warnings: Warnings,
    early: EarlyPrompt | None,
) -> tuple[int, LiveSession]:
    """Show this session, and any that the user switches to.

    Returns the exit status, and the session that was shown last.
    """
    while True:
        attachment = _Attachment(live, remote, front_end, options)
        warnings.show_in(remote)
        status = await attachment.run(prompt, early)
        if not attachment.next_id:
            return status, live
        other = live_sessions().get(attachment.next_id)
        connected = await connect(other) if other else None
        if other is None or connected is None:
            attachment.say_how_to_return()
            raise SessionUnreachable("The session that you chose has just ended.")
        live = other
        remote = connected
        prompt = ""
        early = None


class _Attachment:
    def __init__(
        self, live: LiveSession, remote: RemoteSession, front_end: FrontEnd, options: Options
    ) -> None:
        self._live = live
        self._remote = remote
        self._front_end = front_end
        self._options = options
        self._signals: set[int] = set()

    @property
    def next_id(self) -> str:
        """The session that the user has chosen to switch to."""
        request = self._remote.exit_request
        return request.switch_to if request else ""

    async def run(self, prompt: str, early: EarlyPrompt | None) -> int:
        self._note_signals()
        # A fault in this terminal's own code is no reason to end the session's work.
        departure: Departure = "lost"
        try:
            await self._front_end.show(self._remote, prompt, early)
            departure = self._departure()
        except asyncio.CancelledError:
            departure = self._departure()
            raise
        except SessionUnreachable:
            pass  # The session has ended under a query, and its `end` says why.
        except Exception as error:
            if was_upgraded():
                raise GeneralistError(f"{UPGRADED}, so this terminal has left it.") from error
            raise
        finally:
            await self._leave(departure)
        end = self._remote.end
        if end and end.failed:
            return exit_status.FAILED
        return exit_status.INTERRUPTED if end and end.reason else exit_status.DONE

    def say_how_to_return(self) -> None:
        live = live_sessions().get(self._live.id) or self._live
        command = f"{self._front_end.program} attach {live.shown_id}"
        say_last(f"The session is still running. To go back: {command}")

    def _note_signals(self) -> None:
        task = asyncio.current_task()
        assert task

        def note(number: int) -> None:
            self._signals.add(number)
            task.cancel()

        for number in (signal.SIGHUP, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:  # `nohup` has us ignore SIGHUP.
                asyncio.get_running_loop().add_signal_handler(number, note, number)

    def _departure(self) -> Departure:
        if request := self._remote.exit_request:
            return "detached" if request.keep_running else "quit"
        if signal.SIGTERM in self._signals:
            return "quit"
        # A front end may read the end of its input before SIGHUP comes, or with none to come.
        return "lost" if signal.SIGHUP in self._signals or not os.isatty(0) else "quit"

    async def _leave(self, departure: Departure) -> None:
        await self._remote.leave(departure)
        end = self._remote.end
        if end:
            for warning in end.warnings:
                complain(warning)
            if end.reason:
                complain(end.reason)
            if self._remote.lost_draft:
                say_last(f"You had typed this, and it was not sent:\n{self._remote.lost_draft}")
            # A command that follows this one must find the session gone.
            await self._wait_for_exit()
            conversation = self._remote.state.status.conversation_id
            say_how_to_resume(self._own_options(), self._front_end.program, conversation)
        elif not self.next_id:
            self.say_how_to_return()
        drop_unwritable_output()  # A terminal that has hung up is no failure.

    async def _wait_for_exit(self) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _SECONDS_TO_EXIT
        while self._live.is_alive() and loop.time() < deadline:  # noqa: ASYNC110 (it is a lock)
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES / 10)

    def _own_options(self) -> Options:
        """The session may be in another folder or scope than this terminal."""
        options = replace(self._options, shared_scope="shared_scope" in flags_of(self._live))
        folder = self._remote.state.status.cwd
        name = flags_of(self._live).get("worktree")
        if name and name == options.worktree:
            return options
        if name:  # The worktree's own folder may be about to go.
            from generalist.host.worktrees import find_own_worktree

            if worktree := find_own_worktree(folder):
                options = replace(options, worktree=name)
                folder = worktree.checkout
        if options.directory or not _is_current(folder):
            return replace(options, directory=str(folder))
        return options


def _is_current(folder: Path) -> bool:
    try:
        return folder == Path.cwd()
    except OSError:
        return False
