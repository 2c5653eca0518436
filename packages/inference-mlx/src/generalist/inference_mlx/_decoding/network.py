"""A model in two halves, so that the head runs only where logits are wanted."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import make_prompt_cache


class Network:
    """`head(trunk(ids, cache=cache))` is exactly `model(ids, cache=cache)`.

    A model that does more to its logits, such as scaling or capping them, is all trunk.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.trunk: Any = model
        self.head: Callable[[mx.array], mx.array] = lambda logits: logits
        self.head_layer: Any = None
        """The linear layer or tied embedding behind `head`. None if the model is all trunk."""
        logits = self._first_pass(model)
        self.dtype = logits.dtype
        self._split(logits)

    def _split(self, logits: mx.array) -> None:
        text = getattr(self.model, "language_model", self.model)
        trunk = getattr(text, "model", None)
        if (layer := getattr(text, "lm_head", None)) is not None:
            head = layer
        else:
            layer = getattr(trunk, "embed_tokens", None)
            head = getattr(layer, "as_linear", None)
        if trunk is None or head is None:
            return
        try:
            same = mx.array_equal(head(self._first_pass(trunk)), logits).item()
        except (TypeError, ValueError):  # Halves with the usual names but other signatures.
            return
        if same:
            self.trunk = trunk
            self.head = head
            self.head_layer = layer

    def _first_pass(self, module: Any) -> mx.array:
        # Token 0 is often padding, whose zero embedding would hide any scaling.
        return module(mx.array([[42]]), cache=make_prompt_cache(self.model))
