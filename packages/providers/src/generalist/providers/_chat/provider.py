"""The provider for servers that speak Chat Completions."""

from collections.abc import AsyncGenerator

from generalist.core import Request, StreamItem
from generalist.providers._chat.reply import ChatReader
from generalist.providers._chat.request import ChatWriter
from generalist.providers._http.address import Address, checked_key
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._http.failures import Failures

_ROUTE = "/chat/completions"


class ChatCompletions:
    """A model at OpenAI, OpenRouter, Ollama or any compatible server.

    `base_url` is what comes before `/chat/completions`. A request fails once the server has sent
    nothing for `silence_timeout` seconds. Errors about the key call it `key_source`. A malformed
    URL or key raises `ConfigError`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key: str | None = None,
        name: str = "openai",
        key_source: str = "the API key",
        silence_timeout: float = 300.0,
    ) -> None:
        self.name, self.model = name, model
        address = Address.parse(base_url).without(_ROUTE)
        key = checked_key(api_key, key_source)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        failures = Failures(address, model, key_source, key)
        self._endpoint = Endpoint(failures, headers, silence_timeout)
        # OpenAI's reasoning models reject the old field, and many other servers the new one.
        official = f".{address.host}".endswith(".api.openai.com")
        self._writer = ChatWriter(model, "max_completion_tokens" if official else "max_tokens")

    def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        body = self._writer.body(request)
        return self._endpoint.stream(_ROUTE, body, ChatReader(request), request.limits)

    async def aclose(self) -> None:
        await self._endpoint.aclose()
