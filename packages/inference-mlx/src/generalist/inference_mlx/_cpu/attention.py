"""Attention over a cache of keys and values, read where it lies.

A query's result depends only on the keys that it sees, not on how the text was cut into chunks.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from generalist.inference_mlx._cpu.code import FLOATS, LANES, Array, Value, Variable
from generalist.inference_mlx._cpu.pool import KernelTask, NativeKernel, run, shared_pool
from generalist.inference_mlx._cpu.vectors import (
    Floats,
    accumulators,
    add_products,
    exp,
    float_argument,
    float_parameter,
    largest,
    total,
    totals,
)

_LINE = 16  # floats in a cache line
_PADDING = 2 * LANES  # after a row of scores
_FEW_QUERIES = 6  # so few go in one task, which reads the cache once
_AHEAD = 16  # positions between the one that is read and the one that is fetched


def can_attend(queries: Floats, keys: Floats, values: Floats) -> bool:
    """Whether these are [head, position, width] arrays that `attend` can read."""
    return (
        all(_has_plain_rows(array) for array in (queries, keys, values))
        and keys.shape == values.shape
        and queries.shape[0] % keys.shape[0] == 0
        and queries.shape[1] <= keys.shape[1]
        and queries.shape[2] == keys.shape[2]
    )


def _has_plain_rows(array: Floats) -> bool:
    return (
        array.dtype == np.float32
        and array.ndim == 3
        and array.size > 0
        and array.shape[2] % LANES == 0
        and array.strides[2] == 4
    )


def attend(queries: Floats, keys: Floats, values: Floats, scale: float) -> Floats:
    """Causal attention for the last positions of the cache. Gives [position, head, width]."""
    if not can_attend(queries, keys, values):
        raise ValueError(f"Cannot attend with {queries.shape}, {keys.shape} and {values.shape}.")
    heads, new, width = queries.shape
    key_heads, length, _ = keys.shape
    group = heads // key_heads
    together = group * new if group * new <= _FEW_QUERIES else 3
    out = np.empty((new, heads, width), np.float32)
    scores = np.empty((shared_pool().threads, together, length + _PADDING), np.float32)
    places = [n for each in (queries, keys, values) for n in (each.ctypes.data, *each.strides[:2])]
    tasks = key_heads * math.ceil(group * new / together)
    sizes = heads, group, new, length
    run(
        _kernel(width, together).prepare(tasks, *places, out, scores, *sizes, float_argument(scale))
    )
    return out


class _Arguments(NamedTuple):
    queries: Value
    query_head_bytes: Value
    query_position_bytes: Value
    keys: Value
    key_head_bytes: Value
    key_position_bytes: Value
    values: Value
    value_head_bytes: Value
    value_position_bytes: Value
    out: Value
    scores: Value
    heads: Value
    group: Value
    new: Value
    length: Value
    scale: Value


class _Query(NamedTuple):
    vector: Array
    visible: Value
    scores: Array
    out: Array


@cache
def _kernel(width: int, together: int) -> NativeKernel:
    return NativeKernel(lambda task, given: _Tile(width, together, task, given).write(), _Arguments)


class _Tile:
    """Writes one task: a few queries that share a head of keys and values."""

    def __init__(self, width: int, together: int, task: KernelTask, given: _Arguments) -> None:
        self._width = width
        self._code = task.code
        self._given = given
        self._across = 4 if together <= 3 else 2  # what fits in sixteen registers
        count = given.group * given.new
        tiles = (count + (together - 1)) // together
        self._key_head = task.number // tiles
        # A last tile that is short repeats its last query.
        self._queries = [
            self._query(
                (task.number % tiles * together + slot).at_most(count - 1),
                task.thread * together + slot,
            )
            for slot in range(together)
        ]
        self._visible = self._queries[-1].visible

    def write(self) -> None:
        self._score()
        self._mix([self._exponentiate(query) for query in self._queries])

    def _query(self, number: Value, scratch_row: Value) -> _Query:
        given = self._given
        array = self._code.array
        position = number // given.group
        head = self._key_head * given.group + number % given.group
        offset = head * given.query_head_bytes + position * given.query_position_bytes
        return _Query(
            vector=array(given.queries + offset),
            visible=given.length - given.new + position + 1,
            scores=array(given.scores) + scratch_row * (given.length + _PADDING),
            out=array(given.out) + (position * given.heads + head) * self._width,
        )

    def _key(self, position: Value) -> Array:
        given = self._given
        head = given.keys + self._key_head * given.key_head_bytes
        return self._code.array(head + position * given.key_position_bytes)

    def _value(self, position: Value) -> Array:
        given = self._given
        head = given.values + self._key_head * given.value_head_bytes
        return self._code.array(head + position * given.value_position_bytes)

    def _score(self) -> None:
        code = self._code
        queries = [query.vector.vector for query in self._queries]
        with code.loop(0, self._visible, self._across) as first:
            keys = [
                self._key((first + n).at_most(self._visible - 1)).vector
                for n in range(self._across)
            ]
            tile = accumulators(code, len(queries), self._across)
            with code.loop(0, self._width, LANES) as at:
                for line in range(0, self._across * LANES, _LINE):
                    (self._key(first + _AHEAD) + at * self._across + line).prefetch()
                add_products(tile, queries, keys, at)
            for query, sums in zip(self._queries, tile, strict=True):
                query.scores[first] = totals(sums) * float_parameter(self._given.scale)

    def _exponentiate(self, query: _Query) -> Value:
        """Turn scores into weights, 0 for keys that only later queries see, and give their sum."""
        code = self._code
        scores = query.scores
        hidden = code.constant(-math.inf, FLOATS)
        scores[query.visible] = hidden
        scores[query.visible + LANES] = hidden
        highest = Variable(hidden)
        sums = code.zeros()
        with code.loop(0, self._visible, LANES) as at:
            highest.value = highest.value.at_least(scores.vector(at))
        peak = largest(highest.value)
        with code.loop(0, self._visible, LANES) as at:
            score = scores.vector(at)
            weight = (score > hidden).choose(exp(score - peak), 0)
            scores[at] = weight
            sums.value += weight
        return total(sums)

    def _mix(self, divisors: list[Value]) -> None:
        code = self._code
        vectors = math.gcd(self._width // LANES, 8 if len(self._queries) == 1 else self._across)
        weights = [partial(_spread, query.scores) for query in self._queries]
        with code.loop(0, self._width, vectors * LANES) as start:
            columns = [start + vector * LANES for vector in range(vectors)]
            values = [partial(self._value_vector, column) for column in columns]
            tile = accumulators(code, len(weights), vectors)
            with code.loop(0, self._visible) as position:
                for line in range(0, self._width, _LINE):
                    (self._value(position + _AHEAD) + line).prefetch()
                add_products(tile, weights, values, position)
            for query, row, divisor in zip(self._queries, tile, divisors, strict=True):
                for column, mixed in zip(columns, row, strict=True):
                    query.out[column] = mixed.value / divisor

    def _value_vector(self, column: Value, position: Value) -> Value:
        return self._value(position).vector(column)


def _spread(array: Array, index: Value) -> Value:
    return array[index].spread()
