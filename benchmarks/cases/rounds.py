"""Overhead of a tool round, early and late in a long turn."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from generalist.conformance import Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import rig

ROUNDS = 60
SPANS = {"1": slice(1), "2 to 11": slice(1, 11), f"{ROUNDS - 9} to {ROUNDS}": slice(-10, None)}


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    gaps = {agent.name: _milliseconds(agent) for agent in (GENERALIST, *peers)}
    for label, span in SPANS.items():
        for name, values in gaps.items():
            yield Figure(f"tool round {label}, {name}", median(values[span]), "ms")


def _milliseconds(agent: Agent) -> list[float]:
    """The time from the end of each reply to the request that carries its result."""
    calls = [agent.shell_call(f"echo round $(({n} + 1))") for n in range(ROUNDS)]
    with rig(agent) as fresh:
        trial = fresh.run(*(Reply(calls=[call]) for call in calls))
    for n in range(1, ROUNDS + 1):
        trial.expect_result(n, f"round {n}")
    return [
        (answer.arrived - call.finished) * 1000
        for call, answer in pairwise(trial.requests)
        if call.finished is not None
    ]
