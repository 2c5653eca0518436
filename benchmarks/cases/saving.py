"""Cost of saving a tool round, early and late in a long conversation."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from generalist.archive import FileArchive, Scope
from generalist.core import Conversation, UserMessage
from generalist.core._internal import Entry

from ..agents import Agent
from ..conversations import Writer
from ..figures import Figure

EARLY = 10
LATE = 10_000
SAMPLES = 300
BUDGET = 1.25


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        early, late = asyncio.run(_medians(FileArchive(Path(folder), Scope.shared())))
    yield Figure(f"saving round {EARLY}", early, "ms")
    yield Figure(f"saving round {LATE:,}", late, "ms")
    yield Figure(f"saving round {LATE:,}, ratio to round {EARLY}", late / early, "x", BUDGET)


async def _medians(archive: FileArchive) -> tuple[float, float]:
    writer = Writer()
    long = await _before_round(LATE, archive, writer)
    early: list[float] = []
    late: list[float] = []
    for sample in range(SAMPLES):
        short = await _before_round(EARLY, archive, writer)
        turns = [(short, early), (long, late)]
        for conversation, times in turns if sample % 2 else reversed(turns):
            times.append(await _milliseconds(conversation, writer.round()))
        assert short.journal
        await short.journal.aclose()
    await archive.aclose()
    return median(early), median(late)


async def _before_round(number: int, archive: FileArchive, writer: Writer) -> Conversation:
    rounds = (entry for _ in range(number - 1) for entry in writer.round())
    entries = [UserMessage("Do the task."), *rounds]
    conversation = Conversation(entries, archive.create(entries))
    await conversation.saved()
    return conversation


async def _milliseconds(conversation: Conversation, entries: list[Entry]) -> float:
    started = time.perf_counter()
    for entry in entries:
        conversation.add(entry)
        await conversation.saved()
    return (time.perf_counter() - started) * 1000
