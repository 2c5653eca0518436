"""Peak memory while a script prints 1 GB."""

from collections.abc import Iterator, Sequence

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..peaks import MB, Peaks
from ..trial import TrialFailed, rig

BUDGET_MB = 200
SCRIPT = """\
megabyte = ("x" * 99 + "\\n") * 10_000
for count in range(1, 1001):
    print(megabyte, end="")
print("printed", count, "MB")
"""


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    peaks = Peaks()
    with rig(GENERALIST) as fresh:
        trial = fresh.run(Reply(calls=[Call("python", {"code": SCRIPT})]), watch=peaks.sample)
    trial.expect_result(1, "printed 1000 MB")
    if not peaks.own:
        raise TrialFailed("the process's memory could not be read")

    asked, answered = trial.requests
    yield Figure("printing 1 GB, peak memory of our process", peaks.own / MB, "MB", BUDGET_MB)
    yield Figure("printing 1 GB, peak memory with children", peaks.tree / MB, "MB")
    yield Figure("printing 1 GB, time", answered.arrived - asked.arrived, "s")
