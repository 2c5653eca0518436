"""What the engine's parts hand to each other: loading, then chat format, then decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from generalist.core import Notice, Progress
from generalist.core._internal import JsonObject

if TYPE_CHECKING:
    from generalist.inference_mlx._layers import MtpHead

Report: TypeAlias = Callable[[Progress | Notice], None]
"""Told how slow work is going. It raises when the work is no longer wanted."""


@dataclass(frozen=True, slots=True)
class LoadedModel:
    """A model in memory. Only the thread that loaded it may use it."""

    model: Any
    """An mlx-lm text model: `model(ids, cache)` gives logits."""
    mtp: "MtpHead | None"
    tokenizer: Any
    """A tokenizer from transformers."""
    config: JsonObject
    """The model's `config.json`, with any `text_config` merged into the top level."""
    stop_ids: frozenset[int]
    window: int
    """The most tokens that the model was trained for and that fit in memory."""
    identity: str
    """A digest that changes whenever the weights do."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """Token ids, and the lengths of the two prefixes that a later prompt is likely to share."""

    tokens: list[int]
    system_end: int
    """The system turn, tools included. 0 if there is none."""
    committed_end: int
    """All but the generation prompt."""


@dataclass(frozen=True, slots=True)
class Prefilled:
    """The first `done` tokens of the prompt have been read, `reused` of them from a checkpoint."""

    done: int
    reused: int


@dataclass(frozen=True, slots=True)
class Decoded:
    """One pass of the model. A stop token, if it came, is the last of `tokens`."""

    tokens: list[int]
    drafted: int = 0
    accepted: int = 0
