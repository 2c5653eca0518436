"""What the sandbox adds to a command: `bash("true")` under `scoped` and under `yolo`."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import rig

COMMANDS = 100
BUDGET_MS = 50
SCRIPT = f"""
import statistics, time
times = []
for _ in range({COMMANDS}):
    began = time.perf_counter()
    assert tools.bash("true").exit_code == 0
    times.append((time.perf_counter() - began) * 1e3)
print("milliseconds", statistics.median(times))
"""


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    bare = _median_ms("yolo")
    fenced = _median_ms("scoped")
    yield Figure("command, median, yolo", bare, "ms")
    yield Figure("command, median, scoped", fenced, "ms")
    yield Figure("command, added by the sandbox", fenced - bare, "ms", BUDGET_MS)


def _median_ms(policy: str) -> float:
    agent = replace(GENERALIST, command=(*GENERALIST.command, f"--policy={policy}"))
    with rig(agent) as fresh:
        # A repository gives the sandbox hooks and settings to find and protect.
        subprocess.run(["git", "init", "-q"], cwd=fresh.folder / "project", check=True)
        trial = fresh.run(Reply(calls=[Call("python", {"code": SCRIPT})]))
    trial.expect_result(1, "milliseconds ")
    return float(trial.printed(1).split()[-1])
