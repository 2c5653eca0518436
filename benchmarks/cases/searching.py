"""Time to search 1,000 conversations."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from generalist.archive import FileArchive, Scope

from ..agents import Agent
from ..conversations import Writer
from ..figures import Figure
from ..trial import TrialFailed

CONVERSATIONS = 1000
TURNS = 10
RUNS = 9
BUDGET = 50
ABSENT = "zqxj"


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        first, warm = asyncio.run(_first_and_warm(FileArchive(Path(folder), Scope.shared())))
    yield Figure(f"first search of {CONVERSATIONS:,} conversations", first, "ms")
    yield Figure(f"search of {CONVERSATIONS:,} conversations, slowest query", warm, "ms", BUDGET)


async def _first_and_warm(archive: FileArchive) -> tuple[float, float]:
    writer = Writer()
    for _ in range(CONVERSATIONS):
        await archive.create([entry for _ in range(TURNS) for entry in writer.turn()]).aclose()
    words = writer.words
    queries = [words[0], words[-1], f"{words[20]} {words[200]} {words[2000]}", "e", "kv", ABSENT]
    first = await _milliseconds(archive, queries[0])
    warm = [median([await _milliseconds(archive, each) for _ in range(RUNS)]) for each in queries]
    await archive.aclose()
    return first, max(warm)


async def _milliseconds(archive: FileArchive, query: str) -> float:
    started = time.perf_counter()
    matches = await archive.search(query)
    elapsed = time.perf_counter() - started
    if bool(matches) == (query == ABSENT):
        raise TrialFailed(f"a search for {query!r} found {len(matches)} conversations")
    return elapsed * 1000
