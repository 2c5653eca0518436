"""One run of the checks: the work goes to a process on each core, and is reported in order."""

import textwrap
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import partial

from generalist.conformance._checking.diagnosis import diagnose
from generalist.conformance._checking.faults import catch_fault, in_fresh_process
from generalist.conformance._checking.playing import REPEATED, Tally, play_seeds
from generalist.conformance._checking.subject import Fault, Subject, Target
from generalist.conformance._checking.tlc import CheckFailed, explore

QUICK_FAULTS = 2
BATCHES = 40
FEWEST_SPOILERS = 3
MOST_DIAGNOSES = 3


@dataclass(frozen=True, slots=True)
class CheckPlan:
    """How much of each check a run makes for one model."""

    target: Target
    configs: Sequence[str]
    """For the exhaustive checks."""
    played: int
    validated: int
    """How many of the first traces TLC sees."""
    faults: Sequence[Fault]
    must_cover: bool = True
    """Whether it fails if an action is never taken, or a spoiler never used."""

    def batches(self) -> list[tuple[range, bool]]:
        """The seeds in shares for the workers, each with whether TLC sees its traces."""
        size = max(100, self.target.subject.schedules // BATCHES)

        def split(first: int, end: int) -> list[range]:
            return [range(start, min(start + size, end)) for start in range(first, end, size)]

        validated = [(seeds, True) for seeds in split(0, self.validated)]
        only_played = [(seeds, False) for seeds in split(self.validated, self.played)]
        return validated + only_played


def full_plan(target: Target) -> CheckPlan:
    name = target.name
    subject = target.subject
    extra = {path.name for path in target.specs.glob(f"{name}.*.cfg")} - {f"{name}.quick.cfg"}
    validated = min(subject.schedules, max(200, subject.schedules // 10))
    configs = [f"{name}.cfg", *sorted(extra)]
    return CheckPlan(target, configs, subject.schedules, validated, subject.faults)


def sample_plan(target: Target, seeds: int) -> CheckPlan:
    """Only these seeds, every one of them through TLC."""
    return CheckPlan(target, configs=(), played=seeds, validated=seeds, faults=(), must_cover=False)


def quick_plan(target: Target) -> CheckPlan:
    subject = target.subject
    return replace(
        sample_plan(target, max(40, subject.schedules // BATCHES)),
        configs=[f"{target.name}.quick.cfg"],
        faults=subject.faults[:QUICK_FAULTS],
        must_cover=True,
    )


class CheckRun:
    """Carries out plans on a pool of processes, prints the results and counts the failures.

    A `fault` is one that the pool's processes have throughout, to show what a failure looks like.
    """

    def __init__(self, pool: Executor, fault: Fault | None = None) -> None:
        self._pool = pool
        self._fault = fault
        self.failures = 0
        self.accepted = 0
        self.rejected = 0

    def check(self, plans: Sequence[CheckPlan]) -> None:
        explored = [self._start_exploring(plan) for plan in plans]
        played = [(plan, *self._start_playing(plan)) for plan in plans if plan.played]
        caught = [self._start_catching_faults(plan) for plan in plans]
        for jobs in explored:
            self._report(jobs)
        for plan, batches, again in played:
            try:
                self._report_playing(plan, batches, again)
            except CheckFailed as error:
                self._fail(plan.target.name, str(error))
        for jobs in caught:
            self._report(jobs)

    def _start_exploring(self, plan: CheckPlan) -> dict[str, Future[str]]:
        return {
            config: self._pool.submit(explore, plan.target.specs, config, ".quick." in config)
            for config in plan.configs
        }

    def _start_playing(self, plan: CheckPlan) -> tuple[list[Future[Tally]], Future[Tally]]:
        batches = [self._pool.submit(play_seeds, plan.target, *each) for each in plan.batches()]
        again = partial(play_seeds, plan.target, range(min(REPEATED, plan.played)), False)
        return batches, self._pool.submit(in_fresh_process, again, self._fault)

    def _start_catching_faults(self, plan: CheckPlan) -> dict[str, Future[str]]:
        target = plan.target
        batches = full_plan(plan.target).batches()
        return {
            f"{target.name} fault {fault.name!r}": self._pool.submit(
                catch_fault, target, fault, batches
            )
            for fault in plan.faults
        }

    def _report(self, jobs: dict[str, Future[str]]) -> None:
        for title, job in jobs.items():
            try:
                print(f"{title}: {job.result()}", flush=True)
            except CheckFailed as error:
                self._fail(title, str(error))

    def _fail(self, title: str, report: str) -> None:
        self.failures += 1
        print(f"FAILED {title}\n{textwrap.indent(report, '  ')}", flush=True)

    def _report_playing(
        self, plan: CheckPlan, batches: Sequence[Future[Tally]], again: Future[Tally]
    ) -> None:
        name = plan.target.name
        subject = plan.target.subject
        tally = Tally()
        for batch in batches:
            tally.add(batch.result())
        self.accepted += tally.accepted
        self.rejected += tally.rejected.total()
        print(_table(subject, tally), flush=True)
        for gap in _gaps(subject, tally):
            if plan.must_cover and not self._fault:
                self._fail(name, gap)
            else:  # A few seeds, or faulty code, cannot be expected to reach everything.
                print(f"  note: {gap}", flush=True)
        for shortfall in _shortfalls(subject, tally, again.result()):
            self._fail(name, shortfall)
        self._report_problems(plan, tally)

    def _report_problems(self, plan: CheckPlan, tally: Tally) -> None:
        seeds_by_kind: dict[str, list[int]] = {}
        for seed, problem in sorted(tally.problems.items()):
            seeds_by_kind.setdefault(problem.kind, []).append(seed)
        fault = self._fault.name if self._fault else None
        for rank, (kind, seeds) in enumerate(seeds_by_kind.items()):
            first = seeds[0]
            problem = tally.problems[seeds[0]]
            report = f"seed {first}: {problem.summary}"
            if rank < MOST_DIAGNOSES:
                report = self._pool.submit(diagnose, plan.target, first, problem, fault).result()
            some = ", ".join(map(str, seeds[:10]))
            self._fail(f"{plan.target.name}: {kind} in {len(seeds):,} schedules ({some})", report)


def _table(subject: Subject, tally: Tally) -> str:
    lines = [
        f"{subject.name}: played {tally.played:,} schedules, and TLC accepted {tally.accepted:,}",
        f"  {'action':<28}{'taken':>10}{'validated':>11}",
    ]
    for action in dict.fromkeys([*subject.actions, *tally.taken]):
        lines.append(f"  {action:<28}{tally.taken[action]:>10,}{tally.validated[action]:>11,}")
    lines += [f"  rejected {count} invalid: {name}" for name, count in tally.rejected.items()]
    return "\n".join(lines)


def _gaps(subject: Subject, tally: Tally) -> list[str]:
    """What the schedules did not reach."""
    found = []
    if never := [action for action in subject.actions if not tally.validated[action]]:
        found.append(f"Never taken in an accepted trace: {', '.join(never)}.")
    if idle := sorted(subject.spoilers.keys() - tally.rejected.keys() - tally.missed.keys()):
        found.append(f"No trace lent itself to these spoilers: {', '.join(idle)}.")
    return found


def _shortfalls(subject: Subject, tally: Tally, again: Tally) -> list[str]:
    """The ways in which the check itself fell short."""
    found = [
        f"TLC accepted the trace of seed {seed} after {name!r} had spoiled it."
        for name, seed in tally.missed.items()
    ]
    if len(subject.spoilers) < FEWEST_SPOILERS:
        found.append(f"A model needs at least {FEWEST_SPOILERS} spoilers.")
    if differing := dict(tally.fingerprints.items() ^ again.fingerprints.items()):
        found.append(f"Seed {min(differing)} gave another trace when it was played again.")
    return found
