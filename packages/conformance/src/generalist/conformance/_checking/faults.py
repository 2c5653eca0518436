"""Putting a deliberate fault into the product as it is imported, and showing that it is caught."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import TypeVar

from generalist.conformance._checking.playing import Problem, attempt, judge, schedule_of
from generalist.conformance._checking.subject import Fault, Target, Trace
from generalist.conformance._checking.tlc import CheckFailed

T = TypeVar("T")


def catch_fault(target: Target, fault: Fault, batches: Sequence[tuple[range, bool]]) -> str:
    """Say what caught the fault. Each batch is some seeds, and whether TLC sees their traces."""
    seed, problem = in_fresh_process(partial(_play_until_caught, target, fault, batches), fault)
    sound = attempt(target.subject, schedule_of(target.subject, seed))
    if isinstance(sound, Problem) or (problem.kind == "TLC" and judge(target, [sound])[0]):
        raise CheckFailed(f"Seed {seed} fails without the fault too, so it shows nothing.")
    how = f" ({problem.summary})" if problem.kind == "TLC" else ""
    return f"caught by {problem.kind} at seed {seed}{how}"


def _play_until_caught(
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


def workers(count: int, fault: Fault | None = None) -> ProcessPoolExecutor:
    """Processes that have imported nothing of the product yet. No file is ever changed."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _inject, (fault,))


def in_fresh_process(job: Callable[[], T], fault: Fault | None = None) -> T:
    with workers(1, fault) as pool:
        result = pool.submit(job)
        wait([result])
        pool.submit(os._exit, 0)  # An orderly exit waits for threads that a fault has stuck.
        return result.result()


def _inject(fault: Fault | None) -> None:
    if fault:
        sys.meta_path.insert(0, _Finder(fault))


class _Finder:
    def __init__(self, fault: Fault) -> None:
        self._fault = fault

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._fault.module else None
        if spec and spec.origin:
            spec.loader = _Loader(self._fault, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, fault: Fault, path: str) -> None:
        super().__init__(fault.module, path)
        self._fault = fault

    def get_code(self, fullname: str) -> CodeType:
        """Compile from source, so that the bytecode cache is neither read nor spoiled."""
        fault = self._fault
        source = self.get_source(fullname) or ""
        if (count := source.count(fault.old)) != 1:
            raise CheckFailed(
                f"{fault.old!r} occurs {count} times in {fault.module}, and must occur once. "
                "Bring the fault up to date with the code."
            )
        return compile(source.replace(fault.old, fault.new), self.path, "exec", dont_inherit=True)
