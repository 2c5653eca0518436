"""Learning a model's window and abilities from its server, without holding up a request."""

import asyncio
import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from generalist.core import Provider, ProviderError
from generalist.providers._http.address import Address
from generalist.providers._http.clouds import is_cloud
from generalist.providers._price_table import listed_window, price_id_at
from generalist.providers._remote.server import (
    ModelFacts,
    ServerQueries,
    Window,
    escaped,
    flag_at,
    list_at,
    read_entry,
    window_at,
)
from generalist.providers._vendors import Vendor
from generalist.providers._wire.fields import find, find_count, find_text
from generalist.providers._wire.names import is_hosted_by_openai

if TYPE_CHECKING:
    from generalist.providers._anthropic.provider import AnthropicMessages

# A local server may be restarted with another window, and a failed lookup may work later.
_RETRY_SECONDS = 60.0
# A background lookup waits this long, so as not to slow the first request while that connects.
_HEAD_START_SECONDS = 0.2
_OLLAMA_REMEDY = (
    "Restart Ollama with a larger one, as in `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, "
    "or raise the context length in its app's settings."
)
_LLAMACPP_REMEDY = "Restart llama-server with a larger --ctx-size, such as 32768."
_LMSTUDIO_REMEDY = (
    "Load the model again in LM Studio with a larger context length, "
    "as in `lms load --context-length 32768`."
)


class Discovery:
    """Keeps `facts` about one model up to date.

    A local server is asked before the request, because its window may be too small for it. A hosted
    one is asked in the background, so that no request waits for the answer.
    """

    def __init__(self, server: ServerQueries, vendor: Vendor, address: Address) -> None:
        self.facts = ModelFacts()
        self._server = server
        self._vendor = vendor
        self._address = address
        self._next_lookup_at = 0.0
        self._lookup: asyncio.Task[None] | None = None

    async def refresh(self, wire: Provider) -> None:
        """Bring `facts` up to date: now for a local server, and soon for a hosted one."""
        if time.monotonic() < self._next_lookup_at:
            return
        if self._vendor.is_local:
            self.facts = await probe(self._server, wire.model)
            self._next_lookup_at = (
                0.0 if self.facts.provisional else time.monotonic() + _RETRY_SECONDS
            )
        else:
            self._next_lookup_at = math.inf
            self._lookup = asyncio.create_task(self._look_up(wire))

    async def settled(self) -> None:
        """Wait for the background lookup, if there is one."""
        if self._lookup:
            await asyncio.wait([self._lookup])

    def invalidate(self) -> None:
        """Ask a local server again. A request has failed, so it may have been restarted."""
        if self._vendor.is_local:
            self._next_lookup_at = 0.0

    async def candidates(self) -> list[str]:
        """The chat models that are loaded, or else all that the server has."""
        listed = _for_chat(list(await self._server.models()))
        if len(listed) == 1:
            return listed
        return _for_chat(await loaded_models(self._server)) or listed

    async def stop(self) -> None:
        if self._lookup and self._lookup.cancel():
            self._next_lookup_at = 0.0
            await asyncio.wait([self._lookup])

    async def _look_up(self, wire: Provider) -> None:
        await asyncio.sleep(_HEAD_START_SECONDS)
        try:
            self.facts = await self._ask(wire)
        except ProviderError as error:
            if error.retryable:
                self._next_lookup_at = time.monotonic() + _RETRY_SECONDS
        if self.facts.window is None and (window := await self._listed_window(wire.model)):
            self.facts = replace(self.facts, window=window)

    async def _listed_window(self, model: str) -> Window | None:
        """The window in the table of prices, for a server that does not report one."""
        vendor = self._vendor
        price_id = vendor.price_id or ("openai" if is_hosted_by_openai(model) else "")
        if not price_id and is_cloud(self._address):
            price_id = await asyncio.to_thread(price_id_at, str(self._address))
        if not price_id or (vendor.window and model in vendor.models):
            return None
        tokens = await asyncio.to_thread(listed_window, price_id, model)
        return Window(tokens) if tokens else None

    async def _ask(self, wire: Provider) -> ModelFacts:
        if self._vendor.lookup == "none":
            return ModelFacts()
        if self._vendor.format == "messages":
            tokens = await cast("AnthropicMessages", wire).read_window()
            return ModelFacts(Window(tokens) if tokens else None)
        if self._vendor.lookup == "probe":
            return await probe(self._server, wire.model)
        if self._vendor.lookup == "gemini":
            return read_entry(await self._server.gemini_entry(wire.model))
        models = await self._server.models()
        # OpenRouter does not list routing variants such as ":nitro".
        return read_entry(models.get(wire.model) or models.get(wire.model.partition(":")[0]))


def _for_chat(models: list[str]) -> list[str]:
    return [model for model in models if model and "embed" not in model.lower()]


async def probe(server: ServerQueries, model: str) -> ModelFacts:
    """Tell Ollama, llama.cpp, LM Studio and vLLM apart by what they answer, and read the facts."""
    listed, running, props, studio = await asyncio.gather(
        server.probe_models(), *map(server.probe, ["/api/ps", "/props", "/api/v1/models"])
    )
    if find(props, "role") == "router":
        props = await server.probe(f"/props?model={escaped(model)}", seconds=server.silence)
    if find(props, "default_generation_settings"):
        window = window_at(props, "default_generation_settings", "n_ctx", remedy=_LLAMACPP_REMEDY)
        # This server answers to any name with the one model that it has.
        entries = list(listed.values()) if isinstance(listed, dict) else []
        entry = entries[0] if len(entries) == 1 else find(listed, model)
        parameters = find_count(entry, "meta", "n_params")
        sees_images = flag_at(props, "modalities", "vision")
        has_calls = flag_at(props, "chat_template_caps", "supports_tool_calls")
        return ModelFacts(window, sees_images, parameters=parameters, has_native_calls=has_calls)
    if isinstance(running, dict) and "models" in running:
        return await _ollama(server, model)
    for entry in list_at(studio, "models"):
        if model == find(entry, "key") or model in _instances(entry):
            return _lmstudio(entry, model)
    return read_entry(find(listed, model))


async def loaded_models(server: ServerQueries) -> list[str]:
    """The models in memory, on a server that can have others too."""
    running, studio = await asyncio.gather(*map(server.probe, ["/api/ps", "/api/v1/models"]))
    names = [find_text(entry, "name") for entry in list_at(running, "models")]
    return names + [name for entry in list_at(studio, "models") for name in _instances(entry)]


async def _ollama(server: ServerQueries, model: str) -> ModelFacts:
    # With no prompt this only loads the model, as the request would. It is needed even for one
    # that is loaded: another client may have chosen a window that our request will not get.
    _, shown = await asyncio.gather(
        server.probe("/api/generate", {"model": model, "stream": False}, server.silence),
        server.probe("/api/show", {"model": model}),
    )
    abilities = list_at(shown, "capabilities")
    sees_images = "vision" in abilities if abilities else None
    for entry in list_at(await server.probe("/api/ps"), "models"):
        if _without_latest(model) in (
            _without_latest(find_text(entry, key)) for key in ("name", "model")
        ):
            window = window_at(entry, "context_length", remedy=_OLLAMA_REMEDY)
            parameters = find_count(shown, "model_info", "general.parameter_count")
            return ModelFacts(window, sees_images, parameters=parameters)
    return ModelFacts(None, sees_images, provisional=True)


def _without_latest(model: str) -> str:
    return model.lower().removesuffix(":latest")


def _lmstudio(entry: object, model: str) -> ModelFacts:
    instances = _instances(entry)
    instance = instances.get(model) or next(iter(instances.values()), None)
    window = window_at(instance, "config", "context_length", remedy=_LMSTUDIO_REMEDY)
    return ModelFacts(window, flag_at(entry, "capabilities", "vision"), provisional=not instances)


def _instances(entry: object) -> dict[str, object]:
    return {find_text(item, "id"): item for item in list_at(entry, "loaded_instances")}
