"""Every channel of a profile, and what their owner can do with them."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path

from generalist.core import ConfigError, Redactor
from generalist.gateway._channels.channel import Channel, ChannelError, Credentials
from generalist.gateway._channels.kinds import CHANNELS, ChannelSettings
from generalist.gateway._chats.backoff import Backoff, describe
from generalist.gateway._chats.deliveries import deliver_results
from generalist.gateway._chats.line import Line, Premises
from generalist.gateway._chats.members import Members
from generalist.gateway._chats.pairing import Pairing
from generalist.gateway._chats.private import private_folder
from generalist.gateway._chats.sender_jobs import stop_jobs
from generalist.gateway._chats.settings import GatewaySettings
from generalist.gateway._chats.store import Store
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._lock import ProcessLock
from generalist.gateway._sessions import Sessions, SessionSettings

_TEST_SECONDS = 30
_WATCH_SECONDS = 0.25
_HALTING_SECONDS = 20


class Gateway:
    """`channels` has the settings of each by name, and `variables` its keys. Close it after use.

    `reread` gives the settings as they are now, so that a change to an allow list holds at once.
    It is called often, on another thread.
    """

    def __init__(
        self,
        folder: Path,
        channels: Mapping[str, ChannelSettings],
        variables: Mapping[str, str],
        *,
        reread: Callable[[], Mapping[str, ChannelSettings]] | None = None,
    ) -> None:
        self._reread = reread or (lambda: channels)
        self._folder = folder
        self._channels = channels
        self._variables = variables
        self._store = Store(folder)
        # Telegram's token is part of each URL, and so of many errors.
        keys = [variables.get(key, "") for kind in CHANNELS.values() for key in kind.keys]
        self._mask = Redactor(filter(None, keys)).mask

    def pairing(self, channel: str) -> Pairing:
        return Pairing(self._store, channel)

    async def folders(self, channel: str) -> dict[str, Path | None]:
        """Everybody who is let in, with their private folder, or `None` for the project."""
        members = await self._members(channel).current() if CHANNELS[channel].is_guarded else {}
        return {
            sender: None if in_project else private_folder(self._folder, channel, sender)
            for sender, in_project in members.items()
        }

    async def share(self, channel: str, sender: str, *, in_project: bool = True) -> None:
        """Have a sender work in the project, or in a private folder. Raises `NotStored`."""
        await self._members(channel).share(sender, in_project=in_project)

    async def stop_departed(
        self, open_jobs: Callable[[], Jobs | None], log: Callable[[str], None]
    ) -> None:
        """Stop the work of every sender who has been removed or moved, and wait for that.

        This is for a process that is not serving. One that is does the same by itself.
        """
        deadline = time.monotonic() + _HALTING_SECONDS
        for name in CHANNELS:
            while await self._members(name).departed():
                with ProcessLock(self._folder / "gateway.lock") as lock:
                    if lock.take():
                        await self._halt_departed(name)
                    elif time.monotonic() > deadline:
                        raise ConfigError("The gateway has not stopped that work. Restart it.")
                await asyncio.sleep(0.05)
        await stop_jobs(self._store, open_jobs, log)

    async def test(self, name: str, chat: str = "") -> str:
        """Say whose credentials these are, and with a `chat`, send it a line."""
        async with aclosing(await self._open(name)) as channel:
            try:
                async with asyncio.timeout(_TEST_SECONDS):
                    identity = await channel.check()
                    if chat:
                        id = f"msg_{os.urandom(12).hex()}"
                        await channel.send(chat, "This is a test from generalist.", id)
            except Exception as error:
                raise ChannelError(self._mask(f"{name}: {describe(error)}")) from None
        return identity

    async def serve(
        self,
        sessions: Sessions,
        cwd: Path,
        seats: Mapping[str, SessionSettings],
        *,
        log: Callable[[str], None],
        limits: GatewaySettings | None = None,
        open_jobs: Callable[[], Jobs | None] = lambda: None,
        hidden: Sequence[Path] = (),
    ) -> None:
        """Run each channel that has one of the `seats`, until cancelled.

        The first sender on each works in `cwd`. The others can read neither that nor `hidden`.
        `open_jobs` gives the job store whose results are delivered, once there is one.
        """

        def say(name: str, text: str) -> None:
            log(self._mask(f"{name}: {text}"))

        premises = Premises(
            sessions,
            cwd,
            self._store,
            limits or GatewaySettings(),
            self._folder,
            (cwd, *hidden),
        )
        async with AsyncExitStack() as held:
            lines: dict[str, Line] = {}
            for name, seat in seats.items():
                channel = await held.enter_async_context(aclosing(await self._open(name)))
                members = self._members(name)
                lines[name] = Line(name, channel, members, seat, premises, partial(say, name))
            if not held.enter_context(ProcessLock(self._folder / "gateway.lock")).take():
                raise ConfigError("This profile's gateway is already running. Stop that one first.")
            posts = {name: line.post for name, line in lines.items()}
            async with asyncio.TaskGroup() as running:
                for line in lines.values():
                    running.create_task(line.run())
                log_jobs = partial(say, "jobs")
                halting = partial(self._halt_everywhere, lines)
                running.create_task(_repeat(halting, partial(say, "senders")))
                # This is apart, so that a job store that is down holds up no halting.
                stopping = partial(stop_jobs, self._store, open_jobs, log_jobs)
                running.create_task(_repeat(stopping, log_jobs))
                await deliver_results(open_jobs, posts, self._store, log_jobs)

    async def aclose(self) -> None:
        await self._store.aclose()

    def _members(self, channel: str) -> Members:
        return Members(self._store, channel, self._reread)

    async def _halt_departed(self, channel: str) -> None:
        """For a channel that has no open rooms."""
        members = self._members(channel)
        for participant in await members.departed():
            await members.halt(participant)

    async def _halt_everywhere(self, lines: Mapping[str, Line]) -> None:
        for name in CHANNELS:
            if name in lines:
                await lines[name].halt_departed()
            else:
                await self._halt_departed(name)

    async def _open(self, name: str) -> Channel:
        [(seal,)] = await self._store.run(("SELECT value FROM marks WHERE name = 'seal'",))
        return CHANNELS[name].open(self._channels[name], Credentials(self._variables, seal))


async def _repeat(step: Callable[[], Awaitable[None]], log: Callable[[str], None]) -> None:
    backoff = Backoff()
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        try:
            await step()
            backoff = Backoff()
        except Exception as error:
            await backoff.after(error, log)
