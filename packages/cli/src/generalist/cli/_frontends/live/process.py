"""The session process: it opens one session, and serves it to terminals until it should end."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import log_crash, report
from generalist.cli._console.process import cancel_on_signals, prepare_streams
from generalist.cli._frontends.first_policy import FirstPolicyQuestion
from generalist.cli._frontends.live.endings import (
    keep_last_words,
    take_last_words,
    why_not_attached,
)
from generalist.cli._frontends.live.finding import live_sessions
from generalist.cli._frontends.live.flags import describe_flags
from generalist.cli._frontends.live.handover import Channel, Reply, Request
from generalist.cli._frontends.live.upgrades import (
    UPGRADED,
    was_upgraded,
    watching_for_mixed_code,
)
from generalist.cli._frontends.warnings import NOT_SAVED, Warnings
from generalist.cli._version import VERSION
from generalist.cli._wiring.live_sessions import LiveSessionSwitcher
from generalist.cli._wiring.session import WiredSession, open_from_options
from generalist.cli._wiring.toolset import Additions
from generalist.cli._wiring.worktree import remove_if_clean
from generalist.core import (
    BusyChanged,
    ConversationOpened,
    Event,
    ExitRequested,
    Extension,
    GeneralistError,
    MissingKey,
    Notice,
    PromptCommitted,
    QuestionClosed,
    SlashCommand,
    StatusChanged,
    StorageError,
)
from generalist.core._internal import Departure, Presence, Question
from generalist.gateway._internal import SessionServer
from generalist.host.live_sessions import Claim, State
from generalist.repl import ReplSettings
from generalist.tools._internal import Processes
from generalist.tui import TuiSettings

_STOPPED = "The session was stopped."


def run_session_process(channel: socket.socket) -> int:
    """`channel` leads to the client that started this process. Returns the exit status."""
    prepare_streams()
    try:
        asyncio.run(_run(channel))
    except (asyncio.CancelledError, KeyboardInterrupt):
        return exit_status.INTERRUPTED
    except Exception as error:
        return report(error)
    return exit_status.DONE


async def _run(end: socket.socket) -> None:
    cancel_on_signals()
    channel = await Channel.open(end)
    warnings = Warnings()
    # After a missing key, the client has the user choose a provider, and asks again.
    while request := await channel.read_request():
        policy_question = FirstPolicyQuestion()
        switcher = LiveSessionSwitcher(live_sessions())
        try:
            wired = await _open(request, warnings, [policy_question, _Detach(), switcher])
        except MissingKey as error:
            await channel.send(Reply("missing key", str(error), warnings.take_early()))
            continue
        except GeneralistError:
            warnings.print_early()
            raise
        with ExitStack() as stack:
            try:
                claim = stack.enter_context(live_sessions().claim())
                listener = stack.enter_context(claim.listen())
            except StorageError as error:
                await wired.session.aclose()  # The client is about to open the same journal.
                await channel.send(Reply("no socket", str(error)))
                return
            switcher.own_id = claim.id
            await _ServedSession(wired, claim, request).run(listener, channel, policy_question)
            return


async def _open(
    request: Request, warnings: Warnings, extensions: Sequence[Extension]
) -> WiredSession:
    # Work in the background is to begin at once, so its start asks nothing, as that of `run`.
    asks = not request.background_task
    additions = Additions(
        extensions, asks_without_sandbox=asks, asks_for_trust=asks, at_terminal=True
    )
    for message in request.warnings:
        warnings.add(message)
    instead = await why_not_attached(request.options) if request.was_live else ""
    wired = await open_from_options(request.options, warnings.add, additions, recover=asks)
    if (wired.location.profile.folder / "jobs" / "worker.lock").exists():
        from generalist.cli._wiring.jobs import revive_worker  # Most people have no jobs.

        with suppress(OSError):  # `generalist jobs` says what is wrong with the store.
            if await asyncio.to_thread(revive_worker, wired.location.profile, wired.config):
                warnings.add("The worker for jobs and schedules had stopped, and now runs again.")
    last_words = take_last_words(wired.location.profile, wired.session.journal_id)
    for message in filter(None, [instead, last_words]):
        warnings.add(message)
    if request.background_task:
        warnings.print_early()
    warnings.show_in(wired.session)
    return wired


class _Detach(Extension):
    def commands(self) -> Sequence[SlashCommand]:
        summary = "Give the shell back, and leave everything running"
        return [SlashCommand("/detach", summary, self._detach, immediate=True)]

    async def _detach(self, _: str) -> Event:
        return ExitRequested(keep_running=True)


class _ServedSession:
    """Joins a session to its socket, its record, and the rules for when it ends."""

    def __init__(self, wired: WiredSession, claim: Claim, request: Request) -> None:
        self._wired = wired
        self._session = wired.session
        self._claim = claim
        self._request = request
        self._presence = Presence(wired.session, has_background_work=self._has_background_work)
        self._server = SessionServer(wired.session, on_attach=self._arrive, on_leave=self._leave)
        self._record = _RecordKeeper(wired, claim, request.options)
        self._has_had_terminal = False
        self._has_quit = False
        self._reason = ""
        """What the terminals are told of an end that they did not ask for."""
        self._has_failed = False
        self._is_unwatched = False
        """Whether it has ended by itself, with no terminal there."""
        self._last_warnings: list[str] = []

    async def run(
        self, listener: socket.socket, channel: Channel, policy_question: FirstPolicyQuestion
    ) -> None:
        is_serving = False
        try:
            async with self._session:
                try:
                    await self._start(policy_question)
                    self._server.listen(listener)
                    is_serving = True
                    await self._serve(channel)
                finally:
                    self._presence.close()
                    self._session.subscribe(self._keep_last_warning)
        except asyncio.CancelledError:
            self._reason = _STOPPED
            raise
        except Exception as error:
            if not is_serving:
                raise
            self._fail(_explain(error))
        finally:
            self._keep_what_nobody_hears()
            await self._server.aclose(
                self._reason, warnings=self._last_warnings, failed=self._has_failed
            )
        if self._is_unwatched and self._request.options.worktree:
            await asyncio.to_thread(remove_if_clean, self._wired.location.root)

    async def _start(self, policy_question: FirstPolicyQuestion) -> None:
        """The first terminal starts the session, unless it is to work in the background."""
        if self._request.was_live:
            # The user only came to look.
            self._session.pause_goal_at_start()
        if task := self._request.background_task:
            await self._wired.agent.gate.secret_guard.catch_up(task)
            self._session.start()
            await self._session.submit_durably(task)
        else:
            await policy_question.prepare(self._wired)

    async def _serve(self, channel: Channel) -> None:
        _let_go_of_stderr()
        config = self._wired.config
        ready = Reply(
            "ready",
            id=self._claim.id,
            conversation=self._session.journal_id,
            tui=config[TuiSettings].to_json(),
            repl=config[ReplSettings].to_json(),
        )
        await channel.send(ready)
        watching = asyncio.create_task(self._end_if_abandoned(channel))
        loop = asyncio.get_running_loop()
        try:
            with watching_for_mixed_code(lambda: loop.call_soon_threadsafe(self._end_for_upgrade)):
                self._is_unwatched = await self._presence.ended() in ("lost", "idle")
        finally:
            watching.cancel()

    async def _end_if_abandoned(self, channel: Channel) -> None:
        """The client closes the channel once it has attached, or else by dying."""
        await channel.read_request()
        channel.close()
        if not (self._has_had_terminal or self._request.background_task):
            self._presence.close()

    def _keep_what_nobody_hears(self) -> None:
        texts = [*self._last_warnings, self._reason] if self._has_failed else self._last_warnings
        if texts and not (self._presence.terminals or self._has_quit):
            profile = self._wired.location.profile
            keep_last_words(profile, self._session.journal_id, " ".join(texts))

    def _end_for_upgrade(self) -> None:
        self._fail(f"{UPGRADED}, so the session has stopped. The conversation is saved.")

    def _fail(self, reason: str) -> None:
        self._reason = reason
        self._has_failed = True
        self._presence.close()

    def _arrive(self) -> bool:
        if not self._presence.arrive():
            return False
        self._has_had_terminal = True
        self._claim.update(terminals=self._presence.terminals)
        return True

    def _leave(self, departure: Departure) -> bool:
        """Returns whether the session now ends."""
        self._presence.leave(departure)
        self._has_quit = departure == "quit" and self._presence.has_ended
        self._claim.update(terminals=self._presence.terminals)
        return self._presence.has_ended

    def _has_background_work(self) -> bool:
        extensions = self._wired.toolset.extensions
        return any(each.has_running for each in extensions if isinstance(each, Processes))

    def _keep_last_warning(self, event: Event) -> None:
        """The front ends have gone, but closing can still go wrong, as in an `agent_end` hook."""
        if isinstance(event, Notice) and event.level != "info":
            self._last_warnings.append(event.text)


class _RecordKeeper:
    """Keeps what other commands know of this session up to date."""

    def __init__(self, wired: WiredSession, claim: Claim, options: Options) -> None:
        self._wired = wired
        self._claim = claim
        self._options = options
        self._is_busy = False
        self._is_asking = False
        self._update(
            folder=str(wired.location.root),
            scope=wired.location.scope.id,
            release=VERSION,
            flags=describe_flags(options),
        )
        wired.session.subscribe(self._follow)

    def _follow(self, event: Event) -> None:
        if isinstance(event, BusyChanged):
            self._is_busy = event.busy
        elif isinstance(event, Question | QuestionClosed):
            self._is_asking = not isinstance(event, QuestionClosed)
        elif not isinstance(event, ConversationOpened | PromptCommitted | StatusChanged):
            return
        now = replace(self._options, policy=self._wired.agent.gate.policy)
        self._update(flags=describe_flags(now))

    def _update(self, **changes: str) -> None:
        state: State = "working" if self._is_busy else "done"
        self._claim.update(
            conversation=self._wired.session.journal_id,
            name=self._wired.agent.conversation.name,
            state="waiting" if self._is_asking else state,
            **changes,
        )


def _explain(error: Exception) -> str:
    if isinstance(error, StorageError):
        return f"{NOT_SAVED} {error}"
    if was_upgraded():
        return f"{UPGRADED}, so the session has stopped."
    if isinstance(error, GeneralistError | OSError):
        return str(error)
    return log_crash(error)


def _let_go_of_stderr() -> None:
    """It is the first terminal's, and `ssh` or a pipe's reader would wait for us to close it."""
    with suppress(OSError):
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nothing, 2)
        os.close(nothing)
