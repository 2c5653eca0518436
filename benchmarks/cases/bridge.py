"""What a script's call to a tool costs: the bridge, the gate and the events together."""

from collections.abc import Iterator, Sequence

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import rig

CALLS = 5_000
BUDGET_MICROSECONDS = 1_000
# With no processes to list, the tool itself does next to nothing.
SCRIPT = f"""
import statistics, time
times = []
for _ in range({CALLS}):
    began = time.perf_counter()
    tools.process_list()
    times.append((time.perf_counter() - began) * 1e6)
print("microseconds", statistics.median(times), statistics.mean(times))
"""


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with rig(GENERALIST) as fresh:
        trial = fresh.run(Reply(calls=[Call("python", {"code": SCRIPT})]))
    trial.expect_result(1, "microseconds ")
    _, median, mean = trial.printed(1).split()
    yield Figure("bridged call, median", float(median), "µs", BUDGET_MICROSECONDS)
    yield Figure("bridged call, mean", float(mean), "µs", BUDGET_MICROSECONDS)
