"""The provider for Anthropic, and for gateways that speak its Messages API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from generalist.core import ProviderError, Request, StreamItem
from generalist.providers._anthropic.reply import MessagesReader
from generalist.providers._anthropic.request import MessagesWriter
from generalist.providers._http.address import Address, checked_key
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._http.failures import Failures
from generalist.providers._wire.fields import find, find_count

OFFICIAL_URL = "https://api.anthropic.com"
# For a server that does not advertise a maximum. Every current Claude model allows this many.
_FALLBACK_MAX_TOKENS = 32_000
_MOST_LOOKUPS = 3


class AnthropicMessages:
    """A Claude model, with signed thinking and prompt caching.

    `base_url` may end in `/v1` or not. The other options are as on `ChatCompletions`.
    """

    def __init__(
        self,
        model: str,
        *,
        api_key: str,
        base_url: str = OFFICIAL_URL,
        name: str = "anthropic",
        key_source: str = "the API key",
        silence_timeout: float = 300.0,
    ) -> None:
        self.name, self.model = name, model
        address = Address.parse(base_url).without("/messages").ending_in("/v1")
        key = checked_key(api_key, key_source)
        # Gateways are not known to take the current version, and our requests suit both.
        version = "2026-10-21" if address.host == "api.anthropic.com" else "2023-06-01"
        headers = {"x-api-key": key, "anthropic-version": version}
        failures = Failures(address, model, key_source, key)
        self._endpoint = Endpoint(failures, headers, silence_timeout)
        self._writer = MessagesWriter(model)
        self._description: object = None
        self._lookups_left = _MOST_LOOKUPS

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        model = await self._describe_model()
        max_tokens = request.max_tokens or find_count(model, "max_tokens") or _FALLBACK_MAX_TOKENS
        adaptive = find(model, "capabilities", "thinking", "types", "adaptive", "supported")
        body = self._writer.body(request, max_tokens, adaptive_thinking=adaptive is True)
        items = self._endpoint.stream("/messages", body, MessagesReader(request), request.limits)
        async with aclosing(items):
            async for item in items:
                yield item

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _describe_model(self) -> object:
        """What the Models API says, if anything. A real fault is left for the request to report."""
        if self._lookups_left > 0:
            model = quote(self.model, safe="", errors="replace")
            try:
                self._description = await self._endpoint.get(f"/models/{model}")
                self._lookups_left = 0
            except ProviderError as error:
                # Gateways often lack the route. Only a fault that may pass is worth another try.
                if self._endpoint.reached:
                    self._lookups_left = self._lookups_left - 1 if error.retryable else 0
        return self._description
