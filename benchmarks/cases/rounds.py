"""Overhead of a tool round, early and late in a long turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from generalist.conformance import Reply

from ..agents import GENERALIST, PI, Agent
from ..figures import Figure
from ..trial import rig
from ..turns import compared

ROUNDS = 500
RUNS = 3
FLATNESS = 1.25


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    agents = [GENERALIST, *peers]
    turns = [{agent: _milliseconds(agent) for agent in agents} for _ in range(RUNS)]

    def during(span: slice) -> dict[Agent, float]:
        return {a: median(gap for turn in turns for gap in turn[a][span]) for a in agents}

    for agent, value in during(slice(1)).items():
        yield Figure(f"tool round 1, {agent.name}", value, "ms")
    early = during(slice(10, 60))
    late = during(slice(-50, None))
    yield from compared("tool rounds 11 to 60", early, "ms", PI, 1.0)
    yield from compared(f"tool rounds {ROUNDS - 49} to {ROUNDS}", late, "ms", PI, 1.0)
    growth = late[GENERALIST] / early[GENERALIST]
    yield Figure("tool rounds, ratio of the late to the early", growth, "x", FLATNESS)


def _milliseconds(agent: Agent) -> list[float]:
    """The time from the end of each reply to the request that carries its result."""
    calls = [agent.shell_call(f"echo round $(({n} + 1))") for n in range(ROUNDS)]
    limit = [f"--max-turns={ROUNDS + 1}"] if agent is GENERALIST else []
    with rig(replace(agent, command=(*agent.command, *limit))) as fresh:
        trial = fresh.run(*(Reply(calls=[call]) for call in calls))
    for n in range(1, ROUNDS + 1):
        trial.expect_result(n, f"round {n}")
    return [
        (answer.arrived - call.finished) * 1000
        for call, answer in pairwise(trial.requests)
        if call.finished is not None
    ]
