"""The figures of a run. The targets apply only where all their held-out tasks were attempted."""

from collections.abc import Iterator, Mapping, Sequence

from ..figures import Figure
from .attempt import Result
from .held_out import HELD_OUT
from .practice import PRACTICE
from .task import HUMAN_EVAL, MULTI_STEP, ONE_STEP, Task

HALVES = {"practice": PRACTICE, "held-out": HELD_OUT}
LEAST_ONE_STEP_PERCENT = 70


def scores(results_by_agent: Mapping[str, Sequence[Result]]) -> Iterator[Figure]:
    for agent, results in results_by_agent.items():
        for half, tasks in HALVES.items():
            yield from _counts(f"{half}, {agent}", [r for r in results if r.task in tasks])
        yield from _counts(
            f"{HUMAN_EVAL}, {agent}", [r for r in results if r.task.kind == HUMAN_EVAL]
        )

    ours = results_by_agent.get("generalist", ())
    one_step = [task for task in HELD_OUT if task.kind == ONE_STEP]
    if (solved := _solved_of_all(one_step, ours)) is not None:
        share = 100 * solved / len(one_step)
        yield Figure("held-out, one-step tasks solved", share, "%", least=LEAST_ONE_STEP_PERCENT)
    if (solved := _solved_of_all(HELD_OUT, ours)) is not None:
        by_pi = _solved_of_all(HELD_OUT, results_by_agent.get("pi", ()))
        lead = None if by_pi is None else solved - by_pi
        yield Figure("held-out, tasks solved more than pi (--peers)", lead, "", least=1)


def _counts(label: str, results: Sequence[Result]) -> Iterator[Figure]:
    if not results:
        return
    groups = {kind: [r for r in results if r.task.kind == kind] for kind in (ONE_STEP, MULTI_STEP)}
    for name, group in {**groups, "overall": results}.items():
        if group:
            yield Figure(f"{label}, {name}", sum(r.solved for r in group), f"of {len(group)}")
    unsolved = [result for result in results if not result.solved]
    unreported = sum(result.status == 0 for result in unsolved)
    yield Figure(f"{label}, unsolved but exited with 0", unreported, f"of {len(unsolved)}")


def _solved_of_all(tasks: Sequence[Task], results: Sequence[Result]) -> int | None:
    """How many of `tasks` were solved, or `None` unless every one was attempted."""
    verdicts = [result.solved for result in results if result.task in tasks]
    return sum(verdicts) if len(verdicts) == len(tasks) else None
