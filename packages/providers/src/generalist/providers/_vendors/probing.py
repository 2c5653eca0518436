"""Telling Ollama, llama.cpp, LM Studio and vLLM apart by what they answer."""

import asyncio

from generalist.providers._vendors.facts import Facts, flag_at, list_at, read_entry, window_at
from generalist.providers._vendors.server import Server, escaped
from generalist.providers._wire.fields import find, find_count, find_text

_OLLAMA_REMEDY = (
    "Restart Ollama with a larger one, as in `OLLAMA_CONTEXT_LENGTH=32768 ollama serve`, "
    "or raise the context length in its app's settings."
)
_LLAMACPP_REMEDY = "Restart llama-server with a larger --ctx-size, such as 32768."
_LMSTUDIO_REMEDY = (
    "Load the model again in LM Studio with a larger context length, "
    "as in `lms load --context-length 32768`."
)


async def probe(server: Server, model: str) -> Facts:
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
        sees = flag_at(props, "modalities", "vision")
        has_calls = flag_at(props, "chat_template_caps", "supports_tool_calls")
        return Facts(window, sees, parameters=parameters, has_native_calls=has_calls)
    if isinstance(running, dict) and "models" in running:
        return await _ollama(server, model)
    for entry in list_at(studio, "models"):
        if model == find(entry, "key") or model in _instances(entry):
            return _lmstudio(entry, model)
    return read_entry(find(listed, model))


async def loaded_models(server: Server) -> list[str]:
    """The models in memory, on a server that can have others too."""
    running, studio = await asyncio.gather(*map(server.probe, ["/api/ps", "/api/v1/models"]))
    names = [find_text(entry, "name") for entry in list_at(running, "models")]
    return names + [name for entry in list_at(studio, "models") for name in _instances(entry)]


async def _ollama(server: Server, model: str) -> Facts:
    # With no prompt this only loads the model, as the request would. It is needed even for one
    # that is loaded: another client may have chosen a window that our request will not get.
    _, shown = await asyncio.gather(
        server.probe("/api/generate", {"model": model, "stream": False}, server.silence),
        server.probe("/api/show", {"model": model}),
    )
    abilities = list_at(shown, "capabilities")
    sees = "vision" in abilities if abilities else None
    for entry in list_at(await server.probe("/api/ps"), "models"):
        if _tagged(model) in (_tagged(find_text(entry, key)) for key in ("name", "model")):
            window = window_at(entry, "context_length", remedy=_OLLAMA_REMEDY)
            parameters = find_count(shown, "model_info", "general.parameter_count")
            return Facts(window, sees, parameters=parameters)
    return Facts(None, sees, provisional=True)


def _tagged(model: str) -> str:
    return model.lower().removesuffix(":latest")


def _lmstudio(entry: object, model: str) -> Facts:
    instances = _instances(entry)
    instance = instances.get(model) or next(iter(instances.values()), None)
    window = window_at(instance, "config", "context_length", remedy=_LMSTUDIO_REMEDY)
    return Facts(window, flag_at(entry, "capabilities", "vision"), provisional=not instances)


def _instances(entry: object) -> dict[str, object]:
    return {find_text(item, "id"): item for item in list_at(entry, "loaded_instances")}
