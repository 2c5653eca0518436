"""Size of the system prompt and tool schemas in the first request."""

import json
from collections.abc import Iterator, Sequence

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import rig

BUDGET_BYTES = 5000


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    for agent in (GENERALIST, *peers):
        with rig(agent) as fresh:
            body = fresh.run().requests[0].body
        system = [m["content"] for m in body["messages"] if m["role"] in ("system", "developer")]
        tools = json.dumps(body["tools"], ensure_ascii=False, separators=(",", ":"))
        size = len("".join([*system, tools]).encode())
        budget = BUDGET_BYTES if agent is GENERALIST else None
        yield Figure(f"system prompt and tool schemas, {agent.name}", size, "bytes", budget)
