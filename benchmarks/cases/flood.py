"""Peak memory while a script prints 1 GB."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..trial import TrialFailed, rig

MB = 1_000_000
BUDGET_MB = 200
SCRIPT = """\
megabyte = ("x" * 99 + "\\n") * 10_000
for count in range(1, 1001):
    print(megabyte, end="")
print("printed", count, "MB")
"""


@dataclass
class Peaks:
    own: int = 0
    tree: int = 0

    def sample(self, pid: int) -> None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            self.own = max(self.own, _resident(process), _high_water_mark(pid))
            family = [process, *process.children(recursive=True)]
            self.tree = max(self.tree, sum(map(_resident, family)))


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


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def _high_water_mark(pid: int) -> int:
    """Linux's own record of the peak, which no spike between two samples escapes."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0
