"""What a model's name refers to, and which model to use when the user names none.

A name is a folder, an Ollama pack or a Hugging Face repository. Nothing here imports MLX.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os.path import expanduser, expandvars
from pathlib import Path
from typing import TypeAlias

from generalist.core import ConfigError
from generalist.core._internal import byte_size, one_line
from generalist.inference_mlx._loading.files import GGUF_REMEDY
from generalist.inference_mlx._loading.machine import device
from generalist.inference_mlx._loading.packs import (
    PREFERRED_PACK,
    OllamaPack,
    installed_pack,
    ollama_store,
    overriding_pack,
)

_REPOSITORY = re.compile(r"(?:https://huggingface\.co/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})/?", re.A)
_FORMS = "A model is a Hugging Face name (owner/model), a folder, or an Ollama pack."
_PACK_LIKE = re.compile(r"\w[\w.:/-]{0,250}", re.A)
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
class Repository:
    """A model on the Hugging Face Hub, which may be in the cache already."""

    name: str
    cache: Path
    endpoint: str | None
    is_offline: bool
    token: str | None = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.cache / f"models--{self.name.replace('/', '--')}"


ModelLocation: TypeAlias = Path | OllamaPack | Repository


def find_source(name: str, environment: Mapping[str, str]) -> ModelLocation:
    """Where `name` is to be loaded from, found with no network. Raises `ConfigError`."""
    if "\0" in name:
        raise _unknown(name)
    with readable(name):
        override = overriding_pack(environment)
        if override and name in (override.name, PREFERRED_PACK):
            return override
        path = Path(expanduser(name))  # noqa: PTH111  (pathlib's raises on an unknown user)
        if name.startswith(("/", ".", "~")) or (path / "config.json").exists() or _is_gguf(path):
            return _folder(path)
        if pack := installed_pack(name, environment):
            return pack
    if match := _REPOSITORY.fullmatch(name):
        return _repository(match[1], environment)
    if path.is_dir():
        return _folder(path)
    if _PACK_LIKE.fullmatch(name) and (":" in name or name.islower()):
        raise ConfigError(
            f"{name} is not installed in {ollama_store(environment)}. "
            f"Run `ollama pull {name}`, or set OLLAMA_MODELS. {_FORMS}"
        )
    raise _unknown(name)


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turns the file system's errors into the user's."""
    try:
        yield
    except OSError as error:
        cause = one_line(str(error), 300)
        raise ConfigError(
            f"Cannot load {one_line(name, 100)}: {cause}. Check that path and its permissions."
        ) from error


def _unknown(name: str) -> ConfigError:
    return ConfigError(f"There is no model {one_line(name, 100)!r}. {_FORMS}")


def _is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf" and path.is_file()


def _folder(path: Path) -> Path:
    if _is_gguf(path):
        raise ConfigError(f"{path} is a GGUF file. {GGUF_REMEDY}")
    if not path.is_dir():
        raise ConfigError(f"{path} is not a folder. Name the one with the model's config.json.")
    return path.absolute()


def _repository(name: str, environment: Mapping[str, str]) -> Repository:
    # The library reads only os.environ, and only once, so its rules are repeated here.
    get = environment.get
    caches = get("XDG_CACHE_HOME") or f"{get('HOME') or Path.home()}/.cache"
    home = get("HF_HOME") or f"{caches}/huggingface"
    cache = get("HF_HUB_CACHE") or get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    offline = get("HF_HUB_OFFLINE") or get("TRANSFORMERS_OFFLINE") or ""
    return Repository(
        name,
        Path(expandvars(cache)).expanduser().absolute(),
        endpoint=get("HF_ENDPOINT", "").rstrip("/") or None,
        is_offline=offline.upper() in ("1", "ON", "YES", "TRUE"),
        token=get("HF_TOKEN", "").strip() or None,
    )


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
