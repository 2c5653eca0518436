"""What the checker needs to know of one model, and of the code that it describes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .moves import Move

Schedule: TypeAlias = Sequence[Any]
"""Each entry is a move's name and arguments, as JSON. Any sub-sequence must be playable too."""
Value: TypeAlias = "bool | int | str | tuple[Value, ...] | frozenset[Value] | Mapping[str, Value]"
"""In TLA+, a tuple is a sequence, a frozenset is a set and a mapping is a record."""


class Violation(Exception):
    """The code broke an invariant. The message starts with the invariant's name and a colon."""


@dataclass(frozen=True, slots=True)
class Step:
    """One of the model's actions, and what was seen of the real state after it. No payload."""

    action: str
    arguments: tuple[Value, ...]
    state: Mapping[str, Value]


Trace: TypeAlias = Sequence[Step]


@dataclass(frozen=True, slots=True)
class Fault:
    """A deliberate bug: in this module of the product, `old`, which occurs once, becomes `new`."""

    name: str
    module: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Subject:
    """`specs/NAME.tla` is the model, and `specs/traces/NAMETrace.tla` follows traces through it."""

    name: str
    actions: Sequence[str]
    """Each must be taken in some trace."""
    schedules: int
    """How many a full run plays."""
    moves: Mapping[str, Move]
    """What a schedule is made of, by name."""
    generate: Callable[[int], Schedule]
    """From a seed."""
    play: Callable[[Schedule], Trace]
    """Always the same for the same schedule. Raises `Violation`."""
    spoilers: Mapping[str, Callable[[Trace], Trace | None]]
    """Each makes a valid trace invalid, or returns `None` if this trace does not lend itself."""
    faults: Sequence[Fault]
