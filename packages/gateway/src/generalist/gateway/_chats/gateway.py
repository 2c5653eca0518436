"""Every channel of a profile, and what their owner can do with them."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path

from generalist.core import ConfigError, Redactor
from generalist.gateway._channels.channel import Channel, ChannelError, Credentials
from generalist.gateway._channels.kinds import CHANNELS, ChannelSettings
from generalist.gateway._chats.backoff import describe
from generalist.gateway._chats.deliveries import deliver_results
from generalist.gateway._chats.line import Line, Premises
from generalist.gateway._chats.pairing import Pairing
from generalist.gateway._chats.settings import GatewaySettings
from generalist.gateway._chats.store import Store
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._lock import ProcessLock
from generalist.gateway._sessions import Seat, Sessions

_TEST_SECONDS = 30


class Gateway:
    """`channels` has the settings of each by name, and `variables` its keys. Close it after use."""

    def __init__(
        self, folder: Path, channels: Mapping[str, ChannelSettings], variables: Mapping[str, str]
    ) -> None:
        self._folder, self._channels, self._variables = folder, channels, variables
        self._store = Store(folder)
        # Telegram's token is part of each URL, and so of many errors.
        keys = [variables.get(key, "") for kind in CHANNELS.values() for key in kind.keys]
        self._mask = Redactor(filter(None, keys)).mask

    def pairing(self, channel: str) -> Pairing:
        return Pairing(self._store, channel)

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
        seats: Mapping[str, Seat],
        *,
        log: Callable[[str], None],
        limits: GatewaySettings | None = None,
        open_jobs: Callable[[], Jobs | None] = lambda: None,
    ) -> None:
        """Run each channel that has one of the `seats`, until cancelled. Chats work in `cwd`.

        `open_jobs` gives the job store whose results are delivered, once there is one.
        """

        def say(name: str, text: str) -> None:
            log(self._mask(f"{name}: {text}"))

        premises = Premises(sessions, cwd, self._store, limits or GatewaySettings())
        async with AsyncExitStack() as held:
            lines: dict[str, Line] = {}
            for name, seat in seats.items():
                channel = await held.enter_async_context(aclosing(await self._open(name)))
                settings = self._channels[name]
                lines[name] = Line(name, channel, settings, seat, premises, partial(say, name))
            if not held.enter_context(ProcessLock(self._folder / "gateway.lock")).take():
                raise ConfigError("This profile's gateway is already running. Stop that one first.")
            posts = {name: line.post for name, line in lines.items()}
            async with asyncio.TaskGroup() as running:
                for line in lines.values():
                    running.create_task(line.run())
                await deliver_results(open_jobs, posts, self._store, partial(say, "jobs"))

    async def aclose(self) -> None:
        await self._store.aclose()

    async def _open(self, name: str) -> Channel:
        [(seal,)] = await self._store.run(("SELECT value FROM marks WHERE name = 'seal'",))
        return CHANNELS[name].open(self._channels[name], Credentials(self._variables, seal))
