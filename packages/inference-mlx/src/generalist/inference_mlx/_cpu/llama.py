"""A Llama block as two prepared lists of kernel calls, with attention between them.

Layer by layer, Python and the round trips to MLX's thread take a small model longer than its
arithmetic. The results are bit for bit those of the separate layers.
"""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn
from mlx_lm.models.cache import KVCache
from mlx_lm.models.llama import TransformerBlock

from generalist.inference_mlx._cpu import layers, rowwise
from generalist.inference_mlx._cpu.attention import attend
from generalist.inference_mlx._cpu.layers import floats, is_causal
from generalist.inference_mlx._cpu.matmul import FEW_ROWS
from generalist.inference_mlx._cpu.pool import KernelCall, run
from generalist.inference_mlx._cpu.vectors import Floats


def can_fuse(block: TransformerBlock) -> bool:
    """Whether each of the block's layers is one kernel and nothing more."""
    attention = block.self_attn
    linear = [attention[f"{name}_proj"] for name in "qkvo"] + list(block.mlp.children().values())
    return (
        all(isinstance(layer, layers.Linear) and layer.is_one_call for layer in linear)
        and isinstance(attention.rope, layers.Rope)
        and attention.rope.covers(attention.head_dim)
    )


class FusedBlock(TransformerBlock):
    """A Llama block that runs as prepared kernel calls, whenever its input allows."""

    def __call__(self, x: mx.array, mask: Any = None, cache: Any = None) -> mx.array:
        if len(x) != 1 or not _is_plain(cache) or not is_causal(mask, x.shape[1]):
            return super().__call__(x, mask, cache)
        # Buffers are kept for decoding only: those for a chunk of prompt are large.
        plan = self._kept_plan(x.shape) if x.shape[1] <= FEW_ROWS else _Plan(self, x.shape)
        return mx.array(plan.run(floats(x), cache))

    @cached_property
    def _kept_plan(self) -> Callable[[tuple[int, ...]], "_Plan"]:
        return cache(partial(_Plan, dict(self)))


class _Plan:
    """The block's buffers and calls, for inputs of one shape."""

    def __init__(self, block: Mapping[str, nn.Module], shape: tuple[int, ...]) -> None:
        self._attention = block["self_attn"]
        self._x = np.empty(shape, np.float32)
        self._turns = np.empty((shape[1], self._attention.head_dim), np.float32)
        self._before: list[KernelCall] = []
        self._after: list[KernelCall] = []
        self._queries, self._keys, self._values = self._plan_before(block["input_layernorm"])
        self._attended = np.empty(self._queries.shape, np.float32)
        self._out = self._plan_after(block["post_attention_layernorm"], block["mlp"])

    def run(self, x: Floats, cache: KVCache) -> Floats:
        """The result is overwritten by the next run."""
        self._x[:] = x
        self._turns[:] = self._attention["rope"].turns(cache.offset, len(self._turns))
        run(*self._before)
        cache.update_and_fetch(_by_head(self._keys), _by_head(self._values))
        mx.eval(cache.keys, cache.values)
        keys = np.asarray(cache.keys)[0, :, : cache.offset]
        values = np.asarray(cache.values)[0, :, : cache.offset]
        queries = self._queries.swapaxes(0, 1)
        self._attended[:] = attend(queries, keys, values, self._attention.scale)
        run(*self._after)
        return self._out

    def _plan_before(self, norm: nn.Module) -> tuple[Floats, Floats, Floats]:
        later = self._before.append
        positions, width = self._turns.shape
        x = norm.normalize(self._x, later)
        queries, keys, values = (
            self._attention[name].matrix.multiply(x, later).reshape(positions, -1, width)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        rotate = partial(rowwise.rotate, turns=self._turns, submit=later)
        return rotate(queries), rotate(keys), values

    def _plan_after(self, norm: nn.Module, mlp: nn.Module) -> Floats:
        later = self._after.append
        attended = self._attended.reshape(*self._x.shape[:2], -1)
        hidden = rowwise.add(
            self._x, self._attention.o_proj.matrix.multiply(attended, later), later
        )
        x = norm.normalize(hidden, later)
        gate = mlp.gate_proj.matrix.multiply(x, later)
        up = mlp.up_proj.matrix.multiply(x, later)
        gated = rowwise.swiglu(gate, up, later)
        return rowwise.add(hidden, mlp.down_proj.matrix.multiply(gated, later), later)


def _is_plain(cache: Any) -> bool:
    """One that was saved from a model without kernels may be bfloat16."""
    return type(cache) is KVCache and (cache.keys is None or cache.keys.dtype == mx.float32)


def _by_head(x: Floats) -> mx.array:
    """[position, head, width] as [1, head, position, width]."""
    return mx.array(np.ascontiguousarray(x.swapaxes(0, 1))[None])
