"""Making a failing schedule as short as it can be."""

from collections.abc import Callable, Sequence

from .subject import Schedule

FirstFailing = Callable[[Sequence[Schedule]], int | None]


def shrink(schedule: Schedule, first_failing: FirstFailing) -> Schedule:
    """Leave out parts until no single entry can go.

    `first_failing` gives the index of the first candidate that still fails. It gets many at once,
    shortest first, because starting TLC costs far more than one more trace does.
    """
    while candidates := _cuts(list(schedule)):
        if (index := first_failing(candidates)) is None:
            break
        schedule = candidates[index]
    return schedule


def _cuts(entries: list[object]) -> list[Schedule]:
    """The schedule without each half, each quarter and so on, and without each ending."""
    length = len(entries)
    spans = {(start, length) for start in range(length)}
    for size in (1 << power for power in range(length.bit_length())):
        spans |= {(start, min(start + size, length)) for start in range(0, length, size)}
    widest_first = sorted(spans, key=lambda span: (span[0] - span[1], span))
    return [entries[:start] + entries[end:] for start, end in widest_first]
