"""Showing that the checks catch a deliberate fault in the real code."""

import sys
from collections.abc import Sequence
from functools import partial

from .injection import afresh
from .playing import Problem, attempt, judge, schedule_of
from .subject import Fault, Trace
from .targets import Target
from .tlc import CheckFailed


def catch(target: Target, fault: Fault, batches: Sequence[tuple[range, bool]]) -> str:
    """Say what caught the fault. Each batch is some seeds, and whether TLC sees their traces."""
    seed, problem = afresh(partial(_hunt, target, fault, batches), fault)
    sound = attempt(target.subject, schedule_of(target.subject, seed))
    if isinstance(sound, Problem) or (problem.kind == "TLC" and judge(target, [sound])[0]):
        raise CheckFailed(f"Seed {seed} fails without the fault too, so it shows nothing.")
    how = f" ({problem.summary})" if problem.kind == "TLC" else ""
    return f"caught by {problem.kind} at seed {seed}{how}"


def _hunt(
    target: Target, fault: Fault, batches: Sequence[tuple[range, bool]]
) -> tuple[int, Problem]:
    subject = target.subject
    crash = ""
    for seeds, with_tlc in batches:
        traces: dict[int, Trace] = {}
        for seed in seeds:
            outcome = attempt(subject, schedule_of(subject, seed))
            if not isinstance(outcome, Problem):
                traces[seed] = outcome
            elif outcome.kind == "Hang":
                raise CheckFailed(f"Seed {seed} hung, which does not count:\n{outcome.report}")
            elif outcome.kind != "Crash":
                return seed, outcome
            else:  # A fault that only stops the simulator says nothing of the invariants.
                crash = f" Seed {seed} crashed, which does not count:\n{outcome.report}"
        if fault.module not in sys.modules:
            raise CheckFailed(f"Playing does not import {fault.module}.")
        if with_tlc:
            for seed, problem in zip(traces, judge(target, list(traces.values())), strict=True):
                if problem:
                    return seed, problem
    raise CheckFailed(f"It was not caught in {batches[-1][0].stop:,} schedules.{crash}")
