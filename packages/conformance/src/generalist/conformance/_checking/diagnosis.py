"""Turning a failure into something that a person can read and run again."""

import json
import shlex
from collections.abc import Sequence
from functools import partial

from .playing import Problem, attempt, judge, schedule_of
from .shrinking import shrink
from .subject import Schedule
from .targets import Target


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
