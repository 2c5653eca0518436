"""Checks a draft against the target in one pass, and takes back what was wrong."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import mlx.core as mx
from mlx_lm.models.qwen3_5 import GatedDeltaNet

from generalist.inference_mlx._contracts import Decoded
from generalist.inference_mlx._decoding.context import Mark, ModelContext

_PROJECTIONS = ("in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a")


class Verifier:
    """Chooses every token of a reply, always from the target's full head."""

    def __init__(self, context: ModelContext, temperature: float, stop_ids: frozenset[int]) -> None:
        self._context = context
        self._temperature = temperature
        self._stop_ids = stop_ids

    def choose(self, hidden: mx.array) -> mx.array:
        """The token that follows each position of `hidden`."""
        logits = self._context.network.head(hidden)[0]
        if self._temperature == 0:
            return mx.argmax(logits, axis=-1)
        logits = logits.astype(mx.float32)
        # Subtracting first keeps a very low temperature from overflowing.
        logits -= logits.max(axis=-1, keepdims=True)
        return mx.random.categorical(logits / max(self._temperature, 1e-12))

    def step(self, current: int) -> tuple[Decoded, mx.array]:
        """Read `current`. Return the next token, and the trunk's output."""
        hidden = self._context.read(mx.array([current]))
        return Decoded(self.choose(hidden).tolist()), hidden

    def verify(self, current: int, draft: mx.array, before: Mark) -> tuple[Decoded, mx.array]:
        """Like `step`, but go on for as long as `draft` says what the target would have.

        `before` marks where the context stands. It ends holding all but the last token returned.
        """
        ids = mx.concatenate([mx.array([current]), draft.astype(mx.int32)])
        recordings = _recordings(self._context)
        with ExitStack() as stack:
            for recording in recordings:
                stack.enter_context(recording.running())
            hidden = self._context.read(ids)
        chosen = self.choose(hidden).tolist()
        guessed = draft.tolist()
        accepted = 0
        for token, guess in zip(chosen, guessed, strict=False):
            if token != guess or token in self._stop_ids:
                break
            accepted += 1
        kept = accepted + 1
        if kept < ids.size:
            self._roll_back(before, ids[:kept], recordings)
        return Decoded(chosen[:kept], len(guessed), accepted), hidden[:, :kept]

    def _roll_back(self, before: Mark, kept: mx.array, recordings: list["_LayerRecording"]) -> None:
        context = self._context
        length = before.length + kept.size
        if context.rewinds:
            context.trim(length)
            return
        if recordings and all(recording.complete for recording in recordings):
            context.restore(Mark(length, before.state))
            for recording in recordings:
                recording.replay(kept.size)
        else:
            context.restore(before)
            context.read(kept)
        context.evaluate()


class _LayerRecording:
    """A gated-delta layer's projections in one pass, so that it can run again without weights."""

    def __init__(self, layer: GatedDeltaNet, cache: Any) -> None:
        self._layer = layer
        self._cache = cache
        self._inputs: mx.array = None
        self._outputs: dict[str, mx.array] = {}

    @property
    def complete(self) -> bool:
        return len(self._outputs) == len(_PROJECTIONS)

    @contextmanager
    def running(self) -> Iterator[None]:
        with _replaced(self._layer, {name: self._recorder(name) for name in _PROJECTIONS}):
            yield

    def replay(self, count: int) -> None:
        """Advance the layer's cache over the first `count` recorded positions."""
        stand_ins = {name: _constant(out[:, :count]) for name, out in self._outputs.items()}
        with _replaced(self._layer, {**stand_ins, "out_proj": _constant(self._inputs)}):
            self._layer(self._inputs[:, :count], None, self._cache)

    def _recorder(self, name: str) -> Callable[[mx.array], mx.array]:
        project = self._layer[name]

        def record(inputs: mx.array) -> mx.array:
            self._inputs = inputs
            self._outputs[name] = project(inputs)
            return self._outputs[name]

        return record


def _recordings(context: ModelContext) -> list[_LayerRecording]:
    """One for each gated-delta layer. Models that have those have no other recurrent state."""
    if context.rewinds:
        return []
    return [
        _LayerRecording(layer.linear_attn, cache)
        for layer, cache in zip(context.network.model.layers, context.caches, strict=False)
        if isinstance(getattr(layer, "linear_attn", None), GatedDeltaNet)
    ]


def _constant(value: mx.array) -> Callable[[mx.array], mx.array]:
    return lambda _: value


@contextmanager
def _replaced(module: Any, children: Mapping[str, Any]) -> Iterator[None]:
    originals = {name: module[name] for name in children}
    dict.update(module, children)
    try:
        yield
    finally:
        dict.update(module, originals)
