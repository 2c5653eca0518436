"""The model to use when the user names none."""

from collections.abc import Mapping
from dataclasses import dataclass

from generalist.core import ConfigError
from generalist.core._internal import byte_size
from generalist.inference_mlx._loading.machine import device
from generalist.inference_mlx._loading.manifests import (
    PREFERRED_PACK,
    installed_pack,
    overriding_pack,
)
from generalist.inference_mlx._loading.sources import readable

# Best first: the name, its size, and the memory in which it has a useful window, both in MB.
_FOR_GPU = (
    ("mlx-community/Qwen3.8-27B-4bit", 16_100, 21_000),
    ("mlx-community/Qwen3.5-9B-4bit", 5_970, 9_500),
    ("mlx-community/Qwen3.5-4B-4bit", 3_060, 5_500),
    ("mlx-community/Qwen3.5-2B-4bit", 1_750, 0),
)
_FOR_CPU = (
    ("HuggingFaceTB/SmolLM2-1.7B-Instruct", 3_425, 7_500),
    ("HuggingFaceTB/SmolLM2-360M-Instruct", 726, 0),
)
_ROOM_BESIDE_PACK = 4_000_000_000  # a window of 24k tokens, and space to work


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """A model, one sentence on why it was chosen, and about how large it is."""

    name: str
    reason: str
    size_bytes: int


def default_model(environment: Mapping[str, str]) -> ModelChoice:
    """The best model for this machine, chosen with no network. Raises `ConfigError`."""
    with readable("GENERALIST_EMBEDDED_MANIFEST"):
        if pack := overriding_pack(environment):
            return ModelChoice(pack.name, "GENERALIST_EMBEDDED_MANIFEST names it.", pack.size)
    kind, memory = device()
    try:
        pack = installed_pack(PREFERRED_PACK, environment)
        fault = "is too large" if pack else ""
    except (ConfigError, OSError):
        pack = None
        fault = "cannot be read"
    if pack and pack.size + _ROOM_BESIDE_PACK <= memory:
        return ModelChoice(pack.name, "Ollama has it installed, and it fits in memory.", pack.size)
    models = _FOR_CPU if kind == "CPU" else _FOR_GPU
    name, size, _ = next(model for model in models if model[2] * 10**6 <= memory)
    place = "a CPU" if kind == "CPU" else kind
    reason = f"It suits {place} with {byte_size(memory)} of memory for models"
    aside = f", and Ollama's {PREFERRED_PACK} {fault}" if fault else ""
    return ModelChoice(name, f"{reason}{aside}.", size * 10**6)
