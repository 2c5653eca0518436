"""Turning a failure into something that a person can read and run again."""

import json
import shlex
from collections.abc import Callable, Sequence
from functools import partial

from generalist.conformance._checking.playing import Problem, attempt, judge, schedule_of
from generalist.conformance._checking.subject import Schedule, Target

FirstFailing = Callable[[Sequence[Schedule]], int | None]


def replay(target: Target, schedule: Schedule) -> Problem | None:
    """Play one schedule, and have TLC validate its trace."""
    return judge(target, [attempt(target.subject, schedule)])[0]


def diagnose(target: Target, seed: int, problem: Problem, fault: str | None) -> str:
    """The seed, a shrunken schedule that fails in the same way, and the command to replay it."""
    whole = schedule_of(target.subject, seed)
    first_failing = partial(_first_failing, target, problem.kind)
    short = whole if problem.kind == "Hang" else shrink(whole, first_failing)
    again = replay(target, short)
    text = json.dumps(short, separators=(",", ":"))
    options = ["--only", target.name, *(["--fault", fault] if fault else []), "--replay", text]
    return "\n".join(
        [
            f"seed {seed}: {problem.summary}",
            f"shrunk from {len(whole)} entries to {len(short)}: {text}",
            again.report if again else f"It did not fail again. At first:\n{problem.report}",
            f"replay: uv run nox -s conformance -- {shlex.join(options)}",
        ]
    )


def _first_failing(target: Target, kind: str, schedules: Sequence[Schedule]) -> int | None:
    outcomes = (attempt(target.subject, schedule) for schedule in schedules)
    for index, outcome in enumerate(judge(target, list(outcomes)) if kind == "TLC" else outcomes):
        if isinstance(outcome, Problem) and outcome.kind == kind:
            return index
    return None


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
