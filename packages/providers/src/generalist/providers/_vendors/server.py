"""Questions to a vendor's server, apart from requests to its model."""

from urllib.parse import quote

from generalist.core import ProviderError
from generalist.core._internal import JsonObject
from generalist.providers._http.address import Address
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._http.failures import Failures
from generalist.providers._vendors.facts import list_at
from generalist.providers._vendors.target import Target
from generalist.providers._wire.fields import find_text

_PROBE_SECONDS = 2.0
_LIST_SECONDS = 15.0


class Server:
    def __init__(self, target: Target, model: str) -> None:
        self.silence = target.silence
        # Gemini lists its models under a prefix that requests do without.
        self._prefix = "models/" if target.vendor.lookup == "gemini" else ""
        api = target.address.without("/chat/completions").without("/responses")
        headers = {"authorization": f"Bearer {target.key}"} if target.key else {}
        if target.vendor.format == "messages":
            api = api.without("/messages").ending_in("/v1")
            headers = {"x-api-key": target.key, "anthropic-version": "2023-06-01"}
        root = api.without("/v1")
        root_headers = headers
        if target.vendor.lookup == "gemini":
            root = api.without("/openai")
            root_headers = {"x-goog-api-key": target.key}

        def endpoint(address: Address, headers: dict[str, str]) -> Endpoint:
            failures = Failures(address, model, target.key_source, target.key)
            return Endpoint(failures, headers | dict(target.headers), target.silence)

        self._api = endpoint(api, headers)
        self._root = endpoint(root, root_headers)

    async def models(self, seconds: float = _LIST_SECONDS) -> dict[str, object]:
        """Each model's entry, by its id. Raises `ProviderError`."""
        listing = await self._api.fetch("/models", seconds)
        entries = listing if isinstance(listing, list) else list_at(listing, "data")
        named = ((find_text(entry, "id").removeprefix(self._prefix), entry) for entry in entries)
        return {name: entry for name, entry in named if name}

    async def gemini_entry(self, model: str) -> object:
        route = f"/models/{escaped(model.removeprefix(self._prefix))}"
        return await self._root.fetch(route, _LIST_SECONDS)

    async def probe_models(self) -> dict[str, object]:
        try:
            return await self.models(_PROBE_SECONDS)
        except ProviderError:
            return {}

    async def probe(
        self, route: str, body: JsonObject | None = None, seconds: float = _PROBE_SECONDS
    ) -> object:
        """The answer at a route beside `/v1`, or `None` if this is not that kind of server."""
        try:
            return await self._root.fetch(route, seconds, body)
        except ProviderError:
            return None

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._root.aclose()


def escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")
