"""How much of each check a run makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .subject import Fault
from .targets import Target

QUICK_FAULTS = 2
BATCHES = 40


@dataclass(frozen=True, slots=True)
class Plan:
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
        return [
            (range(start, min(start + size, end)), with_tlc)
            for first, end, with_tlc in [
                (0, self.validated, True),
                (self.validated, self.played, False),
            ]
            for start in range(first, end, size)
        ]


def full(target: Target) -> Plan:
    name = target.name
    subject = target.subject
    extra = {path.name for path in target.specs.glob(f"{name}.*.cfg")} - {f"{name}.quick.cfg"}
    validated = min(subject.schedules, max(200, subject.schedules // 10))
    configs = [f"{name}.cfg", *sorted(extra)]
    return Plan(target, configs, subject.schedules, validated, subject.faults)


def sample(target: Target, seeds: int) -> Plan:
    """Only these seeds, every one of them through TLC."""
    return Plan(target, configs=(), played=seeds, validated=seeds, faults=(), must_cover=False)


def quick(target: Target) -> Plan:
    subject = target.subject
    return replace(
        sample(target, max(40, subject.schedules // BATCHES)),
        configs=[f"{target.name}.quick.cfg"],
        faults=subject.faults[:QUICK_FAULTS],
        must_cover=True,
    )
