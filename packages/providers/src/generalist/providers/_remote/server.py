"""Questions to a vendor's server about its models, and what the answers say."""

from urllib.parse import quote

from generalist.core import ProviderError
from generalist.core._internal import JsonObject, record
from generalist.providers._http.address import Address
from generalist.providers._http.credentials import KeyHeaders, as_bearer
from generalist.providers._http.endpoint import Endpoint
from generalist.providers._http.failures import FailureExplainer
from generalist.providers._remote.target import ResolvedVendor
from generalist.providers._wire.fields import find, find_count, find_text

_ANOTHER_MODEL = "Choose a model with a larger window, with /model."
_VLLM_REMEDY = "Restart vLLM with a larger --max-model-len, such as 32768."
# Anthropic; Mistral; Groq; OpenRouter and Kimi; Gemini.
_WINDOW_FIELDS = (
    "max_input_tokens",
    "max_context_length",
    "context_window",
    "context_length",
    "inputTokenLimit",
)
_PROBE_SECONDS = 2.0
_LIST_SECONDS = 15.0


@record
class Window:
    """How many tokens a model takes, and one sentence on how to get more from its server."""

    tokens: int
    remedy: str = _ANOTHER_MODEL


@record
class ModelFacts:
    """What a server has said about one model. `None` means that it has not said."""

    window: Window | None = None
    sees_images: bool | None = None
    provisional: bool = False
    """The model is not loaded yet, so the server should be asked again after a request."""
    parameters: int | None = None
    has_native_calls: bool | None = None


def window_at(document: object, *path: str, remedy: str = _ANOTHER_MODEL) -> Window | None:
    tokens = find_count(document, *path)
    return Window(tokens, remedy) if tokens else None


def flag_at(document: object, *path: str) -> bool | None:
    flag = find(document, *path)
    return flag if isinstance(flag, bool) else None


def list_at(document: object, *path: str) -> list[object]:
    items = find(document, *path)
    return items if isinstance(items, list) else []


def read_entry(entry: object) -> ModelFacts:
    """The facts in any vendor's description of one model."""
    windows = [window_at(entry, "max_model_len", remedy=_VLLM_REMEDY)]
    windows += (window_at(entry, name) for name in _WINDOW_FIELDS)
    inputs = list_at(entry, "architecture", "input_modalities")
    inputs = inputs or list_at(entry, "input_modalities")
    flags = [
        "image" in inputs if inputs else None,
        flag_at(entry, "capabilities", "vision"),
        flag_at(entry, "supports_image_in"),
    ]
    sees_images = next((flag for flag in flags if flag is not None), None)
    return ModelFacts(next(filter(None, windows), None), sees_images)


class ServerQueries:
    """Makes the requests to a server that are about its models, rather than to one of them."""

    def __init__(self, target: ResolvedVendor, model: str) -> None:
        self.silence = target.silence
        self._is_plan = target.vendor.is_plan
        # Gemini lists its models under a prefix that requests do without.
        self._prefix = "models/" if target.vendor.lookup == "gemini" else ""
        api = target.address.without("/chat/completions").without("/responses")
        headers = dict(target.headers)
        key_headers: KeyHeaders = as_bearer
        if target.vendor.format == "messages":
            from generalist.providers._anthropic.provider import messages_key_headers

            api = api.without("/messages").ending_in("/v1")
            headers = {"anthropic-version": "2023-06-01"} | headers
            key_headers = messages_key_headers(api, target.key)
        root = api.without("/v1")
        root_key_headers = key_headers
        if target.vendor.lookup == "gemini":
            root = api.without("/openai")
            root_key_headers = _as_google_key

        def endpoint(address: Address, key_headers: KeyHeaders) -> Endpoint:
            failures = FailureExplainer(address, model, target.key_source)
            return Endpoint(failures, headers, target.silence, target.key, key_headers)

        self._api = endpoint(api, key_headers)
        self._root = endpoint(root, root_key_headers)

    async def models(self, seconds: float = _LIST_SECONDS) -> dict[str, object]:
        """Each model's entry, by its id. Raises `ProviderError`."""
        listing = await self._api.fetch("/models", seconds)
        if self._is_plan:
            shown = (e for e in list_at(listing, "models") if find(e, "visibility") == "list")
            return {slug: entry for entry in shown if (slug := find_text(entry, "slug"))}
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
            return await self._root.fetch(route, seconds, body, may_be_absent=True)
        except ProviderError:
            return None

    async def aclose(self) -> None:
        await self._api.aclose()
        await self._root.aclose()


def _as_google_key(key: str) -> dict[str, str]:
    return {"x-goog-api-key": key}


def escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")
