"""Size of the system prompt and tool schemas in the first request."""

from collections.abc import Iterator, Sequence

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import rig

BUDGET_BYTES = 6000
# No tool is called, so the key is never sent.
ALL_ON = {
    ".generalist.env": "FIRECRAWL_API_KEY=never-used",
    ".generalist/config.toml": "[lessons]\nenabled = true\n[compression]\nenabled = true",
    ".generalist/sops/release.toml": 'description = "Cut a release"\n[[steps]]\ntitle = "Publish"',
}


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    for agent in (GENERALIST, *peers):
        with rig(agent) as fresh:
            size = fresh.run().prompt_bytes
        budget = BUDGET_BYTES if agent is GENERALIST else None
        yield Figure(f"system prompt and tool schemas, {agent.name}", size, "bytes", budget)
    with rig(GENERALIST) as fresh:
        for name, text in ALL_ON.items():
            (path := fresh.folder / "home" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        size = fresh.run().prompt_bytes
    yield Figure("system prompt and tool schemas, every tool on", size, "bytes", BUDGET_BYTES)
