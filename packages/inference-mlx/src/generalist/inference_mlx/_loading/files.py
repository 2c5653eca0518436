"""A model's files, wherever they came from, and what can be checked without MLX."""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from generalist.core import ConfigError, Progress
from generalist.inference_mlx._contracts import Report

GGUF_REMEDY = "The embedded engine reads safetensors. Serve a GGUF with Ollama and use --local."
DOCUMENTS = (
    "config.json",
    "generation_config.json",
    "hf_quant_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
OLDER_TOKENIZERS = ("tokenizer.model", "tekken.json", "vocab.json", "merges.txt")
LARGEST_JSON = 100_000_000  # safetensors' own limit on a header
_SHARD = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\.safetensors)")
PROGRESS_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """The paths of one model's documents and weights.

    `name` and `remedy` are for error messages. The keys of `documents` come from our own list of
    file names, so they are safe to use in paths.
    """

    name: str
    remedy: str
    documents: Mapping[str, Path]
    tensors: tuple[Path, ...]
    identity: str
    is_pack: bool = False

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.tensors)

    def document(self, name: str) -> dict[str, Any]:
        """A JSON document, or nothing if the model has none of that name."""
        return read_json(self.documents[name], self.remedy) if name in self.documents else {}


def needed(model: str, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Among a model's file names, its documents and its weights. Raises if any is missing."""
    present = set(names)
    weights = sorted(n for n in present if "/" not in n and fnmatchcase(n, "model*.safetensors"))
    if not weights and any(name.lower().endswith(".gguf") for name in present):
        raise ConfigError(f"{model} holds only GGUF weights. {GGUF_REMEDY}")
    wanted = DOCUMENTS if "tokenizer.json" in present else DOCUMENTS + OLDER_TOKENIZERS
    documents = [name for name in wanted if name in present]
    required = ["config.json", *_every_shard(weights or ["model.safetensors"])]
    if present.isdisjoint(OLDER_TOKENIZERS):
        required.append("tokenizer.json")
    if missing := [name for name in required if name not in present]:
        raise ConfigError(
            f"{model} is not a whole text model: it has no {', '.join(missing[:3])}. "
            "Choose one in safetensors, such as those at huggingface.co/mlx-community."
        )
    return documents, weights


def _every_shard(weights: list[str]) -> list[str]:
    # By their names, because many converted models keep the original's index file.
    if shard := next(filter(None, map(_SHARD.fullmatch, weights)), None):
        first = min(int(shard[2]), 1)
        return [f"{shard[1]}{number:05}{shard[3]}" for number in range(first, int(shard[4]) + 1)]
    return weights


def folder_files(name: str, folder: Path, remedy: str) -> ModelFiles:
    """The model in a folder, which may be a snapshot in the Hugging Face cache."""
    documents, weights = needed(name, (path.name for path in folder.glob("*") if path.is_file()))
    paths = {file: folder / file for file in documents + weights}
    return ModelFiles(
        name,
        remedy,
        {file: paths[file] for file in documents},
        tuple(paths[file] for file in weights),
        fingerprint(paths.values()),
    )


def fingerprint(paths: Iterable[Path]) -> str:
    """A digest that changes when any of the files is written or replaced. It reads none."""
    digest = hashlib.sha256()
    for path in paths:
        status = path.stat()
        digest.update(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def read_json(path: Path, remedy: str) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes()) if path.stat().st_size <= LARGEST_JSON else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ConfigError(f"{path} is not a JSON object. {remedy}")
    return value


def tensor_names(path: Path, remedy: str) -> list[str]:
    """What a safetensors file holds. Raises if its header is bad or it is cut short."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length) if length <= min(size, LARGEST_JSON) else b"")
        ends = {k: int(v["data_offsets"][1]) for k, v in header.items() if k != "__metadata__"}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ConfigError(f"{path} has no valid safetensors header. {remedy}") from None
    expected = 8 + length + max(ends.values(), default=0)
    if size < expected:
        raise ConfigError(f"{path} is truncated: {size:,} of {expected:,} bytes. {remedy}")
    return list(ends)


class ProgressMeter:
    """Reports progress in bytes: the start, the end, and ten times a second between them."""

    def __init__(self, report: Report, activity: str, total: int) -> None:
        self._report = report
        self._activity = activity
        self._total = total
        self._done = 0
        self._due = 0.0
        self.advance(0)

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() >= self._due or (size and self._done == self._total):
            self._due = time.monotonic() + PROGRESS_SECONDS
            self._report(Progress(self._activity, self._done, self._total))
