"""Peak memory for one answer, with every process that the agent starts."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from generalist.conformance import Reply, Request

from ..agents import GENERALIST, PI, Agent
from ..figures import Figure
from ..peaks import MB, Peaks
from ..trial import Rig
from ..turns import compared, medians

RUNS = 5
MODEL_SECONDS = 1


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    peaks = medians([GENERALIST, *peers], _megabytes, RUNS)
    yield from compared("peak memory for one answer", peaks, "MB", {PI: 0.5})

    # No real model answers at once, and we use the wait to start Python.
    peaks = medians([GENERALIST, *peers], partial(_megabytes, model_seconds=MODEL_SECONDS), RUNS)
    yield from compared(f"peak memory, model takes {MODEL_SECONDS} s", peaks, "MB", {PI: 0.5})


def _megabytes(rig: Rig, model_seconds: float = 0) -> float:
    def answer(request: Request) -> Reply:
        time.sleep(model_seconds)
        return Reply("Done.")

    peaks = Peaks()
    rig.run(answer=answer, watch=peaks.sample)
    return max(peaks.own, peaks.tree) / MB
