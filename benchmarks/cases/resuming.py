"""What 10,000 stored messages add to the first request of `--continue`."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from generalist.archive import FileArchive, Scope
from generalist.core import UserMessage
from generalist.core._internal import Compaction, Entry

from ..agents import GENERALIST, Agent
from ..conversations import Writer
from ..figures import Figure
from ..trial import Rig, TrialFailed, rig

MESSAGES = 10_000
MESSAGES_A_TURN = 6
TURNS_A_COMPACTION = 50
RUNS = 7
BUDGET = 500
LAST_WORDS = "This is where the stored conversation ends."


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    agent = replace(GENERALIST, command=(*GENERALIST.command, "--continue"))
    with rig(agent) as short, rig(agent) as long:
        store(short, turns=1)
        store(long, turns=MESSAGES // MESSAGES_A_TURN + 1)
        _warm_up, *runs = ((_milliseconds(short), _milliseconds(long)) for _ in range(1 + RUNS))
    few, many = map(median, zip(*runs, strict=True))
    yield Figure("resuming one turn, to first request", few, "ms")
    yield Figure(f"resuming {MESSAGES:,} messages, added time", many - few, "ms", BUDGET)


def store(rig: Rig, turns: int) -> None:
    asyncio.run(_store(rig, turns))


async def _store(rig: Rig, turns: int) -> None:
    writer = Writer()
    entries: list[Entry] = []
    for turn in range(1, turns + 1):
        entries += writer.turn()
        if turn % TURNS_A_COMPACTION == 0:
            entries.append(Compaction(" ".join(writer.words[:500]), kept=10 * MESSAGES_A_TURN))
    entries.append(UserMessage(LAST_WORDS, "host"))
    history = rig.folder / "home" / ".generalist" / "history"
    archive = FileArchive(history, Scope.project(rig.folder / "project"))
    archive.create(entries)
    await archive.aclose()


def _milliseconds(rig: Rig) -> float:
    trial = rig.run()
    if LAST_WORDS.encode() not in trial.requests[0].raw:
        raise TrialFailed("the first request lacks the stored conversation")
    return (trial.requests[0].arrived - trial.started) * 1000
