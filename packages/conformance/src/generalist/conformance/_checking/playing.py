"""Playing schedules against the real code, in a worker process."""

import hashlib
import json
import signal
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from generalist.conformance._checking.subject import Schedule, Subject, Target, Trace, Violation
from generalist.conformance._checking.tlc import CheckFailed
from generalist.conformance._checking.validation import as_value, notation, validate

HANG_SECONDS = 20
REPEATED = 10
"""How many of the first seeds are played again in another process."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Why one schedule failed."""

    kind: str
    """The invariant's name, `TLC`, `Crash` or `Hang`. Shrinking keeps to one kind."""
    summary: str
    report: str


@dataclass(slots=True)
class Tally:
    """What came of some seeds."""

    played: int = 0
    accepted: int = 0
    taken: Counter[str] = field(default_factory=Counter)
    validated: Counter[str] = field(default_factory=Counter)
    """The actions in the traces that TLC accepted."""
    rejected: Counter[str] = field(default_factory=Counter)
    """By spoiler."""
    missed: dict[str, int] = field(default_factory=dict)
    """The spoilers whose work TLC accepted, each with a seed."""
    problems: dict[int, Problem] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        self.played += other.played
        self.accepted += other.accepted
        self.taken += other.taken
        self.validated += other.validated
        self.rejected += other.rejected
        self.missed |= other.missed
        self.problems |= other.problems
        self.fingerprints |= other.fingerprints


class _Hung(KeyboardInterrupt):
    """Of this class so that an event loop lets it through."""


def _give_up(*_: object) -> None:
    raise _Hung(f"the schedule had not ended after {HANG_SECONDS} s")


def schedule_of(subject: Subject, seed: int) -> Schedule:
    """By way of JSON, so that what is printed for a replay is exactly what was played."""
    schedule: Schedule = json.loads(json.dumps(subject.generate(seed)))
    return schedule


def attempt(subject: Subject, schedule: Schedule) -> Trace | Problem:
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(
        signal.ITIMER_REAL, HANG_SECONDS, 1
    )  # It repeats, as cleaning up can hang too.
    try:
        return subject.play(schedule)
    except Violation as violation:
        text = str(violation)
        return Problem(text.partition(":")[0], text.partition("\n")[0], text)
    except (Exception, _Hung) as error:
        kind = "Hang" if isinstance(error, _Hung) else "Crash"
        return Problem(kind, f"{kind}: {error!r}", traceback.format_exc().rstrip())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def judge(target: Target, outcomes: Sequence[Trace | Problem]) -> list[Problem | None]:
    """The problem with each outcome, once TLC has seen those that are traces."""
    traces = [outcome for outcome in outcomes if not isinstance(outcome, Problem)]
    verdicts = iter(validate(target.specs, target.name, traces))

    def problem(trace: Trace) -> Problem | None:
        if (rejection := next(verdicts)) is None:
            return None
        return Problem("TLC", rejection.summary(trace), rejection.report(trace))

    return [outcome if isinstance(outcome, Problem) else problem(outcome) for outcome in outcomes]


def play_seeds(target: Target, seeds: range, with_tlc: bool) -> Tally:
    subject = target.subject
    tally = Tally()
    traces: dict[int, Trace] = {}
    for seed in seeds:
        outcome = attempt(subject, schedule_of(subject, seed))
        tally.played += 1
        if isinstance(outcome, Problem):
            tally.problems[seed] = outcome
            if outcome.kind == "Hang":  # Each would cost as long again.
                break
            continue
        traces[seed] = outcome
        tally.taken.update(step.action for step in outcome)
        if seed < REPEATED:
            text = notation(as_value(outcome))
            tally.fingerprints[seed] = hashlib.sha256(text.encode()).hexdigest()
    if with_tlc:
        _validate(target, traces, tally)
    return tally


def _validate(target: Target, traces: dict[int, Trace], tally: Tally) -> None:
    """Real traces and spoiled ones go through the same run of TLC."""
    spoiled = _spoil(target.subject, traces)
    try:
        problems = judge(target, [*traces.values(), *spoiled.values()])
    except CheckFailed as error:
        order = f"the seeds {list(traces)}, then the spoiled {list(spoiled)}"
        raise CheckFailed(f"{error}\nThe traces, from 1, are those of {order}.") from None
    for (seed, trace), problem in zip(traces.items(), problems, strict=False):
        if problem:
            tally.problems[seed] = problem
        else:
            tally.accepted += 1
            tally.validated.update(step.action for step in trace)
    for (spoiler, seed), problem in zip(spoiled, problems[len(traces) :], strict=True):
        if problem:
            tally.rejected[spoiler] += 1
        else:
            tally.missed[spoiler] = seed


def _spoil(subject: Subject, traces: dict[int, Trace]) -> dict[tuple[str, int], Trace]:
    """Each spoiler's work on the first trace that lends itself."""
    spoiled = {}
    for name, spoiler in subject.spoilers.items():
        for seed, trace in traces.items():
            if (invalid := spoiler(trace)) is not None:
                spoiled[name, seed] = invalid
                break
    return spoiled
