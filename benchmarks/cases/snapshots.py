"""Time to record a call for /undo, in a project of 20,000 files."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from generalist.core._internal import Checkpoint
from generalist.tools import GitCheckpoints

from ..agents import Agent
from ..figures import Figure
from ..trial import TrialFailed

FILES = 20_000
PER_FOLDER = 20
RUNS = 9
BUDGET = 300


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        first, later = asyncio.run(_first_and_later(Path(folder)))
    yield Figure(f"first copy of {FILES:,} files", first, "ms")
    yield Figure(f"recording a small change among {FILES:,} files", later, "ms", BUDGET)


async def _first_and_later(folder: Path) -> tuple[float, float]:
    project = folder / "project"
    paths = [project / f"p{n // 1000}/m{n // PER_FOLDER}/f{n}.py" for n in range(FILES)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    (project / ".gitignore").write_text("__pycache__/\n*.pyc\n.venv/\nbuild/\n")
    store = GitCheckpoints(project, folder / "profile/checkpoints/scope")
    times = []
    for run in range(RUNS + 1):
        started = time.perf_counter()
        await store.begin(f"turn{run}")
        paths[run * 1000].write_text("changed\n")
        await store.end()
        times.append((time.perf_counter() - started) * 1000)
    diff = await store.diff([Checkpoint(0, f"turn{RUNS}")])
    await store.aclose()
    if "+changed" not in diff:
        raise TrialFailed("the checkpoint missed the change")
    return times[0], median(times[1:])
