"""When to ask a server about its model, so that no request waits for a hosted lookup."""

import asyncio
import math
import time

from generalist.core import Provider, ProviderError
from generalist.providers._anthropic.provider import AnthropicMessages
from generalist.providers._vendors.facts import Facts, Window, read_entry
from generalist.providers._vendors.probing import loaded_models, probe
from generalist.providers._vendors.records import Vendor
from generalist.providers._vendors.server import Server

# A local server may be restarted with another window, and a failed lookup may work later.
_AGAIN_SECONDS = 60.0
# The first request has the processor and the network to itself while it connects.
_HEAD_START_SECONDS = 0.2


class Discovery:
    def __init__(self, server: Server, vendor: Vendor) -> None:
        self.facts = Facts()
        self._server = server
        self._vendor = vendor
        self._due = math.inf if vendor.lookup == "none" else 0.0
        self._lookup: asyncio.Task[None] | None = None

    async def refresh(self, wire: Provider) -> None:
        """Bring `facts` up to date: now for a local server, and soon for a hosted one."""
        if time.monotonic() < self._due:
            return
        if self._vendor.is_local:
            self.facts = await probe(self._server, wire.model)
            self._due = 0.0 if self.facts.provisional else time.monotonic() + _AGAIN_SECONDS
        else:
            self._due = math.inf
            self._lookup = asyncio.create_task(self._look_up(wire))

    async def settled(self) -> None:
        if self._lookup:
            await asyncio.wait([self._lookup])

    def doubt(self) -> None:
        """A request has failed, perhaps because a local server is not what it was."""
        if self._vendor.is_local:
            self._due = 0.0

    async def candidates(self) -> list[str]:
        """The chat models that are loaded, or else all that the server has."""
        listed = _for_chat(list(await self._server.models()))
        if len(listed) == 1:
            return listed
        return _for_chat(await loaded_models(self._server)) or listed

    async def stop(self) -> None:
        if self._lookup and self._lookup.cancel():
            self._due = 0.0
            await asyncio.wait([self._lookup])

    async def _look_up(self, wire: Provider) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        try:
            self.facts = await self._ask(wire)
        except ProviderError as error:
            if error.retryable:
                self._due = time.monotonic() + _AGAIN_SECONDS

    async def _ask(self, wire: Provider) -> Facts:
        if isinstance(wire, AnthropicMessages):
            tokens = await wire.read_window()
            return Facts(Window(tokens) if tokens else None)
        if self._vendor.lookup == "probe":
            return await probe(self._server, wire.model)
        if self._vendor.lookup == "gemini":
            return read_entry(await self._server.gemini_entry(wire.model))
        models = await self._server.models()
        # OpenRouter does not list routing variants such as ":nitro".
        return read_entry(models.get(wire.model) or models.get(wire.model.partition(":")[0]))


def _for_chat(models: list[str]) -> list[str]:
    return [model for model in models if model and "embed" not in model.lower()]
