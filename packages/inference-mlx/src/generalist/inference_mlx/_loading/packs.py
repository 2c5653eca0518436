"""Finding a model in Ollama's store, and checking its blobs against its manifest."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.host.files import make_private_folder
from generalist.inference_mlx._contracts import Report
from generalist.inference_mlx._loading.files import (
    DOCUMENTS,
    GGUF_REMEDY,
    ModelFiles,
    ProgressMeter,
    fingerprint,
    read_json,
)

PREFERRED_PACK = "qwen3.8:27b-mlx"
_MANIFEST = "GENERALIST_EMBEDDED_MANIFEST"
_BLOB_ROOT = "GENERALIST_EMBEDDED_BLOB_ROOT"
_PART = r"\w[\w.-]{0,79}"
_NAME = re.compile(rf"(?:(?:({_PART}(?::\d+)?)/)?({_PART})/)?({_PART})(?::({_PART}))?", re.ASCII)
_MEDIA = "application/vnd.ollama.image."
_UNUSED = re.compile(r"draft\.|(model\.)?(visual|vision_tower)\.")


class Layer(BaseModel, frozen=True):
    """A manifest's entry for one blob."""

    media_type: str = Field(default="", alias="mediaType")
    digest: str = Field(pattern=r"^sha256[:-][0-9a-f]{64}$")
    size: NonNegativeInt = 0
    name: str = ""
    runner: str = ""
    format: str = ""

    @property
    def sha256(self) -> str:
        return self.digest[-64:]

    def path(self, blobs: Path) -> Path:
        return blobs / f"sha256-{self.sha256}"


class _Manifest(BaseModel):
    layers: list[Layer] | None = None
    manifests: list[Layer] | None = None


@dataclass(frozen=True, slots=True)
class OllamaPack:
    """The layers of an Ollama model that its text model needs."""

    name: str
    remedy: str
    blobs: Path
    documents: tuple[Layer, ...]
    tensors: tuple[Layer, ...]

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.tensors)

    @property
    def identity(self) -> str:
        digests = sorted(layer.sha256 for layer in self.documents + self.tensors)
        return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def ollama_store(environment: Mapping[str, str]) -> Path:
    if store := environment.get("OLLAMA_MODELS"):
        return Path(store).expanduser()
    return Path(environment.get("HOME") or Path.home()) / ".ollama/models"


def installed_pack(name: str, environment: Mapping[str, str]) -> OllamaPack | None:
    """The pack called `[[host/]namespace/]model[:tag]`, if Ollama's store has it."""
    if not (match := _NAME.fullmatch(name)):
        return None
    host = match[1]
    rest = (match[2] or "library", match[3], match[4] or "latest")
    store = ollama_store(environment)
    layouts = {"manifests-v2": "ollama.com", "manifests": "registry.ollama.ai"}
    for layout, usual in layouts.items():
        registry = usual if host in (None, *layouts.values()) else host
        if manifest := _find(store, (layout, registry, *rest)):
            return _read(name, manifest, store / "blobs", f"Run `ollama pull {name}`.")
    return None


def overriding_pack(environment: Mapping[str, str]) -> OllamaPack | None:
    """The pack that the two `GENERALIST_EMBEDDED_*` variables name, if they are set."""
    manifest = environment.get(_MANIFEST)
    blobs = environment.get(_BLOB_ROOT)
    if not (manifest or blobs):
        return None
    if not (manifest and blobs):
        raise ConfigError(f"Set both {_MANIFEST} and {_BLOB_ROOT}, or neither.")
    path = Path(manifest).expanduser()
    root = Path(blobs).expanduser()
    if not path.is_file():
        raise ConfigError(f"{_MANIFEST} must name a manifest, and {path} is not a file.")
    if not root.is_dir():
        raise ConfigError(f"{_BLOB_ROOT} must name the blobs' folder, and {root} is not a folder.")
    root = root / "blobs" if (root / "blobs").is_dir() else root
    return _read(manifest, path, root, f"Check {_MANIFEST} and {_BLOB_ROOT}, or copy it again.")


def _find(path: Path, parts: tuple[str, ...]) -> Path | None:
    """The file at the end of `parts`. Like Ollama, it ignores case."""
    for part in parts:
        if not path.is_dir():
            return None
        alike = (child for child in path.iterdir() if child.name.lower() == part.lower())
        path = path / part if (path / part).exists() else next(alike, path / part)
    return path if path.is_file() else None


def _read(name: str, path: Path, blobs: Path, remedy: str) -> OllamaPack:
    manifest = _parse(path, remedy)
    if manifest.manifests is not None:
        manifest = _parse(_mlx_variant(name, manifest.manifests, blobs, remedy), remedy)
    layers = manifest.layers or []
    tensors = [x for x in layers if x.media_type == f"{_MEDIA}tensor" and not _UNUSED.match(x.name)]
    documents = [x for x in layers if x.media_type == f"{_MEDIA}json" and x.name in DOCUMENTS]
    if not tensors and any(layer.media_type == f"{_MEDIA}model" for layer in layers):
        raise ConfigError(f"{name} is a GGUF pack. {GGUF_REMEDY}")
    if not tensors:
        raise ConfigError(f"{name} has no weights on this machine. Choose a local MLX pack.")
    if missing := {"config.json", "tokenizer.json"} - {layer.name for layer in documents}:
        raise ConfigError(f"{name} is not a whole text model: it has no {min(missing)}. {remedy}")
    return OllamaPack(name, remedy, blobs.absolute(), tuple(documents), tuple(tensors))


def _mlx_variant(name: str, variants: list[Layer], blobs: Path, remedy: str) -> Path:
    variant = next((v for v in variants if (v.runner, v.format) == ("mlx", "safetensors")), None)
    if not variant:
        raise ConfigError(f"{name} has no MLX variant. {GGUF_REMEDY}")
    path = variant.path(blobs)
    if not path.is_file():
        raise ConfigError(f"The MLX variant of {name} has not been pulled. {remedy}")
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != variant.sha256:
            raise ConfigError(f"{path} does not match its digest. Delete it. {remedy}")
    return path


def _parse(path: Path, remedy: str) -> _Manifest:
    try:
        return _Manifest.model_validate(read_json(path, remedy))
    except ValidationError as error:
        where = one_line(".".join(map(str, error.errors()[0]["loc"])), 80)
        raise ConfigError(f"The manifest {path} has a bad {where}. {remedy}") from None


def pack_files(pack: OllamaPack) -> ModelFiles:
    """A pack's files, once each has the right size and each document the right digest."""
    for layer in pack.documents + pack.tensors:
        path = layer.path(pack.blobs)
        if not path.is_file():
            raise _damaged(pack, layer, "is missing.")
        if (size := path.stat().st_size) != layer.size:
            fault = "truncated" if size < layer.size else "too long"
            raise _damaged(pack, layer, f"is {fault}: {size:,} of {layer.size:,} bytes. Delete it.")
    for layer in pack.documents:
        _check_digest(pack, layer, None)
    return ModelFiles(
        pack.name,
        pack.remedy,
        {layer.name: layer.path(pack.blobs) for layer in pack.documents},
        tuple(layer.path(pack.blobs) for layer in pack.tensors),
        pack.identity,
        is_pack=True,
    )


def verify_tensors(pack: OllamaPack, report: Report, receipts: Path | None) -> None:
    """Hash the weights, unless a receipt says that these very files have passed before."""
    state = fingerprint(layer.path(pack.blobs) for layer in pack.tensors)
    if receipts and (receipts / state).exists():
        return
    meter = ProgressMeter(report, f"Verifying {pack.name}", pack.size)
    for layer in pack.tensors:
        _check_digest(pack, layer, meter)
    if receipts:
        with suppress(OSError):  # Without a receipt, the next start only hashes them again.
            make_private_folder(receipts)
            (receipts / state).touch(mode=0o600)


def _check_digest(pack: OllamaPack, layer: Layer, meter: ProgressMeter | None) -> None:
    digest = hashlib.sha256()
    with layer.path(pack.blobs).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
            if meter:
                meter.advance(len(block))
    if digest.hexdigest() != layer.sha256:
        raise _damaged(pack, layer, "does not match its digest. Delete it.")


def _damaged(pack: OllamaPack, layer: Layer, fault: str) -> ConfigError:
    blob = f"{one_line(layer.name, 100)} of {pack.name}, {layer.path(pack.blobs)},"
    return ConfigError(f"The blob for {blob} {fault} {pack.remedy}")
