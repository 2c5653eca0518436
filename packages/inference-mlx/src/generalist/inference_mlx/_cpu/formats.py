"""How weights are stored, and the code that widens eight of them to float32."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from generalist.inference_mlx._cpu.code import (
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Value,
    converts_float16,
)


class WeightRow(NamedTuple):
    """Where one row of a matrix starts in each of its arrays. Unused ones are never read."""

    weight: Value
    scales: Value
    biases: Value


@dataclass(frozen=True, slots=True)
class Dense:
    """bfloat16, float16 or float32."""

    dtype: str
    step: ClassVar[int] = 16

    @property
    def bits(self) -> int:
        return 32 if self.dtype == "float32" else 16

    def row(self, first: WeightRow, before: Value) -> WeightRow:
        return first._replace(weight=first.weight + before * (self.bits // 8))

    def read(self, row: WeightRow, start: Value, offset: int) -> Value:
        return self.widen(row.weight, start + offset, LANES)

    def widen(self, address: Value, index: Value, lanes: int) -> Value:
        array = address.code.array
        if self.dtype == "float32":
            return array(address).vector(index, lanes)
        stored = array(address, I16).vector(index, lanes)
        if self.dtype == "bfloat16":
            return (stored.cast("zext", I32) << 16).cast("bitcast", F32)
        if converts_float16():
            return stored.cast("bitcast", F16).cast("fpext", F32)
        return ((stored.cast("sext", I32) << 13) & 0x8FFFE000).cast("bitcast", F32) * 2.0**112


@dataclass(frozen=True, slots=True)
class Affine:
    """4-bit or 8-bit integers, with a scale and a bias for each group."""

    bits: int
    group: int
    scales: Dense
    step: ClassVar[int] = 32

    def row(self, first: WeightRow, before: Value) -> WeightRow:
        groups = before // self.group * (self.scales.bits // 8)
        weight = first.weight + before * self.bits // 8
        return WeightRow(weight, first.scales + groups, first.biases + groups)

    def read(self, row: WeightRow, start: Value, offset: int) -> Value:
        scale, bias = (
            self.scales.widen(address, start // self.group, 1).pick([0] * LANES)
            for address in (row.scales, row.biases)
        )
        if self.bits == 8:
            whole = start.code.array(row.weight, I8).vector(start + offset).cast("zext", I32)
        else:
            whole = (_word(row, start, offset) >> _NIBBLES) & 15
        return bias.plus_product(whole.cast("sitofp", F32), scale)


@dataclass(frozen=True, slots=True)
class Nvfp4:
    """E2M1 floats, with an E4M3 scale for each 16. `biases` is a table of all scales, halved."""

    bits: ClassVar[int] = 4
    step: ClassVar[int] = 16

    def row(self, first: WeightRow, before: Value) -> WeightRow:
        return WeightRow(first.weight + before // 2, first.scales + before // 16, first.biases)

    def read(self, row: WeightRow, start: Value, offset: int) -> Value:
        array = start.code.array
        scale = array(row.biases)[array(row.scales, I8)[start // 16].cast("zext", I64)]
        nibbles = _word(row, start, offset) >> _NIBBLES
        doubled = (nibbles.like(_DOUBLED_E2M1) >> ((nibbles & 7) << 2)) & 15
        signed_scale = ((nibbles >> 3) << 31) ^ scale.cast("bitcast", I32)
        return doubled.cast("sitofp", F32) * signed_scale.cast("bitcast", F32)


Format: TypeAlias = Dense | Affine | Nvfp4
"""`row(first, before)` finds the row that has so many weights before it. `read(row, start, offset)`
gives those from `start + offset`; `start` is a multiple of `step`, and a step has one scale."""

_NIBBLES = list(range(0, 32, 4))
_DOUBLED_E2M1 = 0xC8643210  # 0, 0.5, 1, 1.5, 2, 3, 4 and 6, a nibble each


def _word(row: WeightRow, start: Value, offset: int) -> Value:
    """The 32 bits that hold eight 4-bit weights, in every lane."""
    return start.code.array(row.weight, I32)[start // LANES + offset // LANES].spread()
