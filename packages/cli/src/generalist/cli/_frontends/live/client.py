"""The client: it starts a session process or finds one, and shows it in this terminal."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.process import cancel_on_signals, without_collecting
from generalist.cli._frontends.before_session import with_conversation, with_provider
from generalist.cli._frontends.live.attachment import connect, hand_over_task, show_until_left
from generalist.cli._frontends.live.finding import (
    LATEST,
    live_sessions,
    resuming,
    session_to_attach,
    session_with,
    stored_ending,
)
from generalist.cli._frontends.live.flags import check_flags, flags_of
from generalist.cli._frontends.live.handover import Channel, Reply, Request
from generalist.cli._frontends.live.launch import Launched
from generalist.cli._frontends.showing import FrontEnd, may_use_dashboard, say_last
from generalist.cli._frontends.warnings import Warnings
from generalist.core import (
    ConfigError,
    ConversationOpened,
    GeneralistError,
    Message,
    MissingKey,
    SessionState,
    StatusChanged,
    StorageError,
)
from generalist.core._internal import prepare_to_read
from generalist.gateway._internal import RemoteSession
from generalist.host.git_folders import common_folder, git_folder
from generalist.host.live_sessions import LiveSession
from generalist.render._internal import RESTING_SECONDS, EarlyPrompt
from generalist.repl import ReplSettings
from generalist.tui import TuiSettings

_REPORTED = (exit_status.FAILED, exit_status.BAD_USAGE, exit_status.INTERRUPTED)


def converse(
    options: Options,
    prompt: str,
    program: str,
    launched: Launched,
    early: EarlyPrompt | None,
    *,
    in_background: bool,
) -> int:
    """`program` is `generalist` or `generalist-repl`. Returns the exit status."""

    async def run() -> tuple[int, LiveSession | None]:
        client = _Client(program, prompt, in_background, early)
        return await client.converse(options, launched), client.last_shown

    return _finish(*asyncio.run(run()), program)


def attach(options: Options, reference: str, program: str) -> int:
    async def run() -> tuple[int, LiveSession | None]:
        client = _Client(program)
        return await client.attach(options, reference), client.last_shown

    return _finish(*asyncio.run(run()), program)


def _finish(status: int, shown: LiveSession | None, program: str) -> int:
    """Deal with the worktrees of a session that has ended. Returns `status`."""
    if shown and status == exit_status.DONE and not shown.is_alive():
        _offer_subagents_work(Path(shown.record.folder), program)
    if shown and "worktree" in flags_of(shown) and not shown.is_alive():
        from generalist.cli._frontends.worktrees.ending import end_worktree_at

        end_worktree_at(Path(shown.record.folder), program, may_ask=status == exit_status.DONE)
    return status


def _offer_subagents_work(root: Path, program: str) -> None:
    # Most repositories have no worktree, and quitting should not wait for these imports.
    if os.isatty(2) and (common_folder(git_folder(root)) / "worktrees").is_dir():
        from generalist.cli._frontends.worktrees.ending import end_subagents_worktrees

        end_subagents_worktrees(root, program)


class _Client:
    """With `in_background`, the prompt is handed to the session, and nothing is shown."""

    def __init__(
        self,
        program: str,
        prompt: str = "",
        in_background: bool = False,
        early: EarlyPrompt | None = None,
    ) -> None:
        self._early = early
        self._program = program
        self._prompt = prompt
        self._in_background = in_background
        self._warnings = Warnings()
        self.last_shown: LiveSession | None = None
        cancel_on_signals()

    async def converse(self, options: Options, launched: Launched) -> int:
        """Open a session in the `launched` process, unless the options mean a detached one."""
        with self._warnings.printed_on_failure(), self._closing_early_prompt():
            chosen = await with_conversation(options, self._program, self._warnings.add)
            if chosen is None:
                return exit_status.INTERRUPTED
            live = await session_with(chosen, chosen.resume or LATEST) if chosen.resumes else None
            if live and live.record.terminals:
                self._warnings.add(
                    f"`{self._program} attach {live.shown_id}` joins the session that has this "
                    "conversation open, with no copy."
                )
            elif live and (status := await self._join(live, chosen, launched)) is not None:
                return status
            return await self._start(chosen, launched)

    async def attach(self, options: Options, reference: str) -> int:
        """A session that is no longer running is resumed from its journal."""
        with self._warnings.printed_on_failure():
            live = await session_to_attach(options, reference)
            if live and (status := await self._join(live, options)) is not None:
                return status
            if live:
                reference = live.record.conversation
            with closing(Launched()) as launched:
                return await self._start(resuming(options, reference), launched, was_live=True)

    @contextmanager
    def _closing_early_prompt(self) -> Iterator[None]:
        """What is printed next must not land on the early prompt's screen, and go with it."""
        try:
            yield
        finally:
            self._close_early_prompt()

    def _close_early_prompt(self) -> None:
        if self._early:
            self._early.close()

    async def _join(
        self, live: LiveSession, options: Options, spare: Launched | None = None
    ) -> int | None:
        """`None` means that the session ended first, and has let go of its journal."""
        check_flags(options, live, self._program)
        front_end = self._front_end(options)
        if not self._in_background:
            self._import_front_end()
        remote = await connect(live)
        if remote is None:
            return None
        if spare:
            spare.close()
        if self._in_background:
            await hand_over_task(remote, self._prompt)
            return self._print_id(live.shown_id)
        return await self._show(live, remote, front_end, options)

    async def _show(
        self, live: LiveSession, remote: RemoteSession, front_end: FrontEnd, options: Options
    ) -> int:
        status, self.last_shown = await show_until_left(
            live, remote, front_end, options, self._prompt, self._warnings, self._early
        )
        return status

    def _front_end(self, options: Options) -> FrontEnd:
        try:
            return FrontEnd.read(options, self._program, lambda message: None)
        except ConfigError as error:
            # The session has its settings already, and a slip since then must not lock it away.
            self._warnings.add(str(error))
            return FrontEnd(self._program, TuiSettings(), ReplSettings())

    async def _start(self, options: Options, launched: Launched, *, was_live: bool = False) -> int:
        with closing(await Channel.open(launched.channel)) as channel:
            reply = await self._request(channel, options, was_live)
            if reply and reply.outcome == "missing key":
                chosen = await self._offer_providers(options, reply)
                if chosen is None:
                    return exit_status.INTERRUPTED
                options = chosen
                reply = await self._request(channel, options, was_live)
            if reply is None:
                return await _status_of_failed_start(launched)
            if reply.outcome == "no socket":
                return await self._go_on_without_socket(options, reply.problem)
            if reply.outcome == "missing key":
                self._keep_warnings(reply)
                raise MissingKey(reply.problem)
            if self._in_background:
                launched.let_go()
                return self._print_id(reply.conversation)
            live = live_sessions().get(reply.id)
            remote = await connect(live) if live else None
            if live is None or remote is None:
                return await _status_of_failed_start(launched)
            launched.let_go()
        # The session process has checked these, and to do so again would delay the first frame.
        tui = TuiSettings.unchecked(**reply.tui)
        repl = ReplSettings.unchecked(**reply.repl)
        front_end = FrontEnd(self._program, tui, repl)
        try:
            return await self._show(live, remote, front_end, options)
        finally:
            if not live.is_alive():
                await asyncio.to_thread(launched.process.wait)

    async def _request(self, channel: Channel, options: Options, was_live: bool) -> Reply | None:
        task = self._prompt if self._in_background else ""
        await channel.send(Request(options, task, self._warnings.take_early(), was_live))
        if not self._in_background:
            self._show_stored_ending(options)
            self._import_front_end()
        return await channel.read_reply()

    def _show_stored_ending(self, options: Options) -> None:
        """The session process meanwhile checks the whole journal, and alone writes to it."""
        if self._early and self._early.is_shown and options.resumes:
            with without_collecting():
                if ending := stored_ending(options):
                    self._early.show_conversation(*ending)

    async def _offer_providers(self, options: Options, reply: Reply) -> Options | None:
        self._keep_warnings(reply)
        missing = MissingKey(reply.problem)
        if self._in_background:
            raise missing
        warn = self._warnings.add
        return await with_provider(options, self._program, warn, missing, self._make_way)

    async def _make_way(self) -> None:
        """Close the early prompt once typing pauses, or the rest would answer the question."""
        while self._early and self._early.is_shown:
            left = self._early.last_key_at + RESTING_SECONDS - time.monotonic()
            if left <= 0:
                break
            await asyncio.sleep(left)
        self._close_early_prompt()

    def _keep_warnings(self, reply: Reply) -> None:
        for message in reply.warnings:
            self._warnings.add(message)

    async def _go_on_without_socket(self, options: Options, problem: str) -> int:
        """A full disk, or one that cannot hold a socket, must not keep the user from working."""
        if self._in_background:
            raise StorageError(problem)
        from generalist.cli._frontends.interactive import converse_here

        self._close_early_prompt()
        warning = f"This session ends with its terminal. {problem}"
        return await converse_here(options, self._prompt, self._program, [warning], self._early)

    def _import_front_end(self) -> None:
        """Load what draws and reads. A new session process meanwhile assembles its session."""
        early = self._early
        is_dashboard = early.look.fills_screen if early else may_use_dashboard(self._program)
        with without_collecting():
            if is_dashboard:
                from generalist.tui._internal import load_dashboard

                load_dashboard()
            else:
                from generalist.repl._internal import load_line_mode

                load_line_mode()
            prepare_to_read(SessionState, list[Message], ConversationOpened, StatusChanged)

    def _print_id(self, id: str) -> int:
        print(id, flush=True)
        say_last(f"It works in the background. To look in: {self._program} attach {id}")
        return exit_status.DONE


async def _status_of_failed_start(launched: Launched) -> int:
    """The process has printed its own error, unless it was killed."""
    status = await asyncio.to_thread(launched.process.wait)
    if status in _REPORTED:
        return status
    from generalist.host.processes.group import describe_exit

    raise GeneralistError(f"The session's process {describe_exit(status)} as it started.")
