"""Measuring several agents fairly."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from statistics import median

from .agents import GENERALIST, Agent
from .figures import Figure
from .trial import Rig, rig


def medians(
    agents: Sequence[Agent], sample: Callable[[Rig], float], runs: int
) -> dict[Agent, float]:
    """They take turns, which spreads the machine's changing load evenly, after one to warm up."""
    with ExitStack() as stack:
        rigs = [stack.enter_context(rig(agent)) for agent in agents]
        _warm_up, *turns = ([sample(each) for each in rigs] for _ in range(1 + runs))
    return dict(zip(agents, map(median, zip(*turns, strict=True)), strict=True))


def compared(
    measure: str, values: dict[Agent, float], unit: str, peer: Agent, budget: float
) -> Iterator[Figure]:
    """Each agent's value, and ours as a share of the peer's."""
    for agent, value in values.items():
        yield Figure(f"{measure}, {agent.name}", value, unit)
    ratio = values[GENERALIST] / values[peer] if peer in values else None
    yield Figure(f"{measure}, ratio to {peer.name} (--peers)", ratio, "x", budget)
