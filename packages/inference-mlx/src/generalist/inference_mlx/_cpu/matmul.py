"""`x @ weight.T` with float32 activations, and weights left as they are stored.

Every output is added up in one order: eight lanes along a block of the row, then across the lanes,
then block after block. So a row's result never depends on the rows or threads that go with it.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from generalist.inference_mlx._cpu.code import F32, FLOATS, I8, LANES, Array, Value, Variable
from generalist.inference_mlx._cpu.formats import Format, WeightRow
from generalist.inference_mlx._cpu.pool import KernelTask, NativeKernel, Submit, run
from generalist.inference_mlx._cpu.vectors import Floats, accumulators, add_products, totals

FEW_ROWS = 6
_PANEL = 32  # outputs in one task
_BAND = 66  # rows in one task: a block of each stays in the second-level cache
_BLOCK = 1024  # inputs in one block, at most: those of four outputs stay in the first-level cache


@dataclass(frozen=True, slots=True)
class Matrix:
    """Weights as rows of bytes. Whoever makes one has checked that the shapes fit the format."""

    format: Format
    weight: NDArray[np.uint8]
    scales: NDArray[np.uint8]
    biases: NDArray[np.uint8]

    @property
    def is_padded(self) -> bool:
        """Whether a product is a slice of wider rows, and so not contiguous."""
        return len(self.weight) % _PANEL != 0

    def multiply(self, x: Floats, submit: Submit = run) -> Floats:
        outputs = len(self.weight)
        inputs = self.weight.shape[1] * 8 // self.format.bits
        if x.shape[-1] != inputs or x.dtype != np.float32:
            raise ValueError(f"Expected rows of {inputs} float32, not {x.dtype} {x.shape}.")
        rows = x.size // inputs
        panels = math.ceil(outputs / _PANEL)
        out = np.empty((*x.shape[:-1], panels * _PANEL), np.float32)
        if rows:
            kernel = _kernel(self.format, rows if rows <= FEW_ROWS else None)
            arrays = x, out, self.weight, self.scales, self.biases
            submit(kernel.prepare(panels * math.ceil(rows / _BAND), *arrays, rows, inputs, outputs))
        return out[..., :outputs]


class _Arguments(NamedTuple):
    x: Value
    out: Value
    weight: Value
    scales: Value
    biases: Value
    rows: Value
    inputs: Value
    outputs: Value


@cache
def _kernel(format: Format, few_rows: int | None) -> NativeKernel:
    def write(task: KernelTask, given: _Arguments) -> None:
        panel = _Panel(format, task, given)
        panel.clear()
        if few_rows:
            panel.stream(few_rows)
        else:
            panel.widen_and_reuse()

    return NativeKernel(write, _Arguments)


class _Panel:
    """Writes one task: a panel of outputs for a band of rows."""

    def __init__(self, format: Format, task: KernelTask, given: _Arguments) -> None:
        self._format = format
        self._code = task.code
        self._given = given
        panels = (given.outputs + (_PANEL - 1)) // _PANEL
        self._out_width = panels * _PANEL
        self._first_output = task.number % panels * _PANEL
        self._first_row = task.number // panels * _BAND
        self._end_row = (self._first_row + _BAND).at_most(given.rows)

    def clear(self) -> None:
        code = self._code
        with code.loop(self._first_row, self._end_row) as row, self._outputs(LANES) as output:
            code.array(self._given.out)[row * self._out_width + output] = code.constant(0, FLOATS)

    def stream(self, rows: int) -> None:
        """For a few rows, memory is the limit: read each weight once, fetching well ahead."""
        code = self._code
        step = self._format.step
        columns = 4 if rows <= 2 else 2  # what fits in sixteen registers
        x = self._activations(code.constant(0), rows)
        with self._outputs(columns) as output, self._blocks() as (start, stop):
            weights = [self._weights(output + column) for column in range(columns)]
            tile = accumulators(code, rows, columns)
            with code.loop(start, stop, step) as at:
                self._prefetch(output + columns, at * columns, step * columns)
                for offset in range(0, step, LANES):
                    readers = [partial(self._format.read, row, offset=offset) for row in weights]
                    add_products(tile, [(row + offset).vector for row in x], readers, at)
            self._add_to_out(tile, code.constant(0), output)

    def widen_and_reuse(self) -> None:
        """For many rows, arithmetic is the limit: widen four rows of weights once for them all."""
        code = self._code
        end = self._end_row
        scratch = code.local(F32, 4 * _BLOCK)
        with self._blocks() as (start, stop), self._outputs(4) as output:
            widened = [scratch + column * _BLOCK - start for column in range(4)]
            self._widen(output, widened, start, stop)
            with code.loop(self._first_row, end - end % 3, 3) as row:
                self._reuse(widened, row, 3, output, start, stop)
            with code.loop(end - end % 3, end) as row:
                self._reuse(widened, row, 1, output, start, stop)

    def _reuse(
        self, widened: list[Array], row: Value, rows: int, output: Value, start: Value, stop: Value
    ) -> None:
        x = [each.vector for each in self._activations(row, rows)]
        tile = accumulators(self._code, rows, len(widened))
        upcoming = output + 4 + row // 3 % 4  # successive tiles fetch the next four in turn
        with self._code.loop(start, stop, LANES) as at:
            self._prefetch(upcoming, at, LANES)
            add_products(tile, x, [each.vector for each in widened], at)
        self._add_to_out(tile, row, output)

    def _widen(self, output: Value, widened: list[Array], start: Value, stop: Value) -> None:
        weights = [self._weights(output + column) for column in range(len(widened))]
        with self._code.loop(start, stop, self._format.step) as at:
            for row, target in zip(weights, widened, strict=True):
                for offset in range(0, self._format.step, LANES):
                    target[at + offset] = self._format.read(row, at, offset)

    def _outputs(self, step: int) -> AbstractContextManager[Value]:
        return self._code.loop(self._first_output, self._first_output + _PANEL, step)

    @contextmanager
    def _blocks(self) -> Iterator[tuple[Value, Value]]:
        inputs = self._given.inputs
        with self._code.loop(0, inputs, _BLOCK) as start:
            yield start, (start + _BLOCK).at_most(inputs)

    def _activations(self, first: Value, rows: int) -> list[Array]:
        x = self._code.array(self._given.x)
        return [x + (first + row) * self._given.inputs for row in range(rows)]

    def _weights(self, output: Value) -> WeightRow:
        """Past the last row it gives the last again, whose results land in the padding."""
        given = self._given
        before = output.at_most(given.outputs - 1) * given.inputs
        return self._format.row(WeightRow(given.weight, given.scales, given.biases), before)

    def _prefetch(self, output: Value, at: Value, count: int) -> None:
        bits = self._format.bits
        given = self._given
        row = self._code.array(given.weight, I8) + output * given.inputs * bits // 8
        for line in range(0, count * bits // 8, 64):
            (row + at * bits // 8 + line).prefetch()

    def _add_to_out(self, tile: list[list[Variable]], first_row: Value, output: Value) -> None:
        out = self._code.array(self._given.out) + output
        for row, sums in enumerate(tile):
            at = (first_row + row) * self._out_width
            out[at] = out.vector(at, len(sums)) + totals(sums)
