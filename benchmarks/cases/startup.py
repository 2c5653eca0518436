"""Time from process start to the first request."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from statistics import median

from ..agents import GENERALIST, PI, Agent
from ..figures import Figure
from ..trial import Rig, rig

RUNS = 11
BUDGET = 0.6


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    agents = [GENERALIST, *peers]
    with ExitStack() as stack:
        rigs = [stack.enter_context(rig(agent)) for agent in agents]
        # Taking turns spreads the machine's changing load evenly.
        _warm_up, *turns = ([_milliseconds(each) for each in rigs] for _ in range(1 + RUNS))
    medians = {agent: median(turn[at] for turn in turns) for at, agent in enumerate(agents)}

    for agent, value in medians.items():
        yield Figure(f"start to first request, {agent.name}", value, "ms")
    ratio = medians[GENERALIST] / medians[PI] if PI in medians else None
    yield Figure("start to first request, ratio to pi (--peers)", ratio, "x", BUDGET)


def _milliseconds(rig: Rig) -> float:
    trial = rig.run()
    return (trial.requests[0].arrived - trial.started) * 1000
