"""A wire format, with what only its vendor knows: the models, the window and the pace."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Protocol

from generalist.core import AssistantMessage, ModelNotFound, Provider, ProviderError, Request
from generalist.core._internal import StreamItem, one_line
from generalist.providers._anthropic.provider import AnthropicMessages
from generalist.providers._chat.provider import ChatCompletions
from generalist.providers._responses.provider import Responses
from generalist.providers._vendors.discovery import Discovery
from generalist.providers._vendors.facts import Window
from generalist.providers._vendors.pacing import Pace
from generalist.providers._vendors.records import Format
from generalist.providers._vendors.server import Server
from generalist.providers._vendors.target import Target
from generalist.providers._wire.images import without_images

_WIRES: dict[Format, Callable[..., Provider]] = {
    "chat": ChatCompletions,
    "responses": Responses,
    "messages": AnthropicMessages,
}
_WHICHEVER_IS_LOADED = "auto"


class RemoteProvider(Provider, Protocol):
    """A model behind an HTTP API, whose server can be asked about it."""

    @property
    def parameters(self) -> int | None:
        """The model's size, if its server said so when `window` asked."""
        ...

    @property
    def lacks_native_calls(self) -> bool:
        """Whether its server said, when `window` asked, that its template cannot hold a call."""
        ...

    async def list_models(self) -> list[str]:
        """The ids that the server reports. Raises `ProviderError`."""
        ...

    async def window(self, *, wait: bool = False) -> Window | None:
        """The model's real window, if it is known. Call this before every request.

        It never raises. It waits for a local server, which may have to load the model, but for a
        hosted one only with `wait`. Otherwise that answer comes in the background.
        """
        ...


class Remote:
    def __init__(self, target: Target, model: str) -> None:
        self.name = target.name
        self.model = model or _WHICHEVER_IS_LOADED
        self._target = target
        self._unnamed = self.model == _WHICHEVER_IS_LOADED and target.vendor.is_local
        self._server = Server(target, self.model)
        self._discovery = Discovery(self._server, target.vendor)
        self._pace = Pace(target.name, target.settings)
        self._wire = self._open_wire()

    @property
    def parameters(self) -> int | None:
        return self._discovery.facts.parameters

    @property
    def lacks_native_calls(self) -> bool:
        return self._discovery.facts.has_native_calls is False

    async def list_models(self) -> list[str]:
        if isinstance(self._wire, AnthropicMessages):
            return await self._wire.list_models()
        return list(await self._server.models())

    async def window(self, *, wait: bool = False) -> Window | None:
        try:
            await self._name_model()
        except ProviderError:
            return self._declared_window()  # The request will report it.
        await self._discovery.refresh(self._wire)
        if wait:
            await self._discovery.settled()
        found = self._discovery.facts.window
        declared = self._declared_window()
        if found and declared and self._target.settings.context_window:
            return min(found, declared, key=lambda window: window.tokens)
        return found or declared

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        await self._name_model()
        if self._discovery.facts.sees is False:
            request = without_images(request, f"{self.model} cannot see images")
        with self._pace.reserve(request) as reservation:
            if notice := reservation.notice:
                yield notice
            async for progress in reservation.countdown():
                yield progress
        try:
            async with aclosing(self._wire.stream(request)) as items:
                async for item in items:
                    if isinstance(item, AssistantMessage) and item.usage:
                        reservation.settle(item.usage)
                    yield item
        except ProviderError:
            self._discovery.doubt()
            raise

    async def aclose(self) -> None:
        await self._discovery.stop()
        await asyncio.gather(self._wire.aclose(), self._server.aclose())

    def _open_wire(self) -> Provider:
        target = self._target
        return _WIRES[target.vendor.format](
            self.model,
            base_url=target.address.url(""),
            api_key=target.key,
            name=target.name,
            key_source=target.key_source,
            silence_timeout=target.stream_silence,
            headers=target.headers,
        )

    def _declared_window(self) -> Window | None:
        vendor = self._target.vendor
        if tokens := self._target.settings.context_window:
            return Window(tokens, f"Raise context_window in [providers.{self.name}].")
        return Window(vendor.window) if vendor.window and self.model in vendor.models else None

    async def _name_model(self) -> None:
        if not self._unnamed:
            return
        models = await self._discovery.candidates()
        if len(models) != 1:
            has = one_line(", ".join(models), 300) or "no model: load or fetch one"
            raise ModelNotFound(
                f"{self._target.address} has {has}. Name the one to use with --model or "
                f"/model {self.name} MODEL, or set model in [providers.{self.name}]."
            )
        if self._unnamed:  # Another request may have got here first.
            self.model = models[0]
            self._unnamed = False
            self._wire = self._open_wire()
