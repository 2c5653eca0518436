"""The dashboard's answer to keys with 10,000 entries, against 10."""

import asyncio
from collections.abc import Iterator, Sequence
from statistics import median

from generalist.archive import FileArchive, Scope
from generalist.conformance import ScriptedServer
from generalist.core import AssistantMessage, Text, UserMessage
from generalist.core._internal import Entry

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..terminal import Terminal, on_terminal
from ..trial import Rig, rig

FEW = 10
MANY = 10_000
RUNS = 5
KEYS = 6
ANSWER_LINES = 50
BUDGETS = {
    "end drawn": 1.25,
    "resume": 1.25,
    "key echo": 1.25,
    "page up": 1.25,
    "focus change": 1.25,
}
GAP_SECONDS = 0.08
FIRST_KEY = 0x4E00
MARK = "◆"
PAGE_UP = "\x1b[5~"
FOCUS_OUT_AND_IN = "\x1b[O\x1b[I"


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    with rig(GENERALIST) as short, rig(GENERALIST) as long:
        asyncio.run(_store(short, FEW))
        asyncio.run(_store(long, MANY))
        _warm_up, *runs = ((_browse(short), _browse(long)) for _ in range(1 + RUNS))
    for name, budget in BUDGETS.items():
        few, many = (
            median(sample for run in length for sample in run[name])
            for length in zip(*runs, strict=True)
        )
        yield Figure(f"{name}, {FEW} entries", few, "ms")
        yield Figure(f"{name}, {MANY:,} entries, ratio to {FEW}", many / few, "x", budget)


async def _store(rig: Rig, count: int) -> None:
    entries: list[Entry] = []
    for turn in range(count // 2):
        answer = "\n".join(f"- {MARK} item `{turn}.{line}`" for line in range(ANSWER_LINES))
        entries += [UserMessage(f"List the items of {turn}."), AssistantMessage((Text(answer),))]
    history = rig.folder / "home" / ".generalist" / "history"
    archive = FileArchive(history, Scope.project(rig.folder / "project"))
    archive.create(entries)
    await archive.aclose()


def _browse(rig: Rig) -> dict[str, list[float]]:
    command = (*rig.agent.interactive, "--continue")
    with ScriptedServer() as server, on_terminal(rig, command, server.openai_url) as terminal:
        terminal.watch(MARK)
        usable = terminal.usable()
        drawn = (terminal.wait_for(MARK) - terminal.started) * 1000
        terminal.pause(1)  # let start-up finish
        keys = [chr(FIRST_KEY + n) for n in range(2 * KEYS)]
        return {
            "end drawn": [drawn],
            "resume": [max(usable, drawn)],
            "key echo": [_time(terminal, key, key) for key in keys[:KEYS]],
            "page up": [_time(terminal, PAGE_UP, MARK) for _ in range(KEYS)],
            "focus change": [_time(terminal, FOCUS_OUT_AND_IN + key, key) for key in keys[KEYS:]],
        }


def _time(terminal: Terminal, keys: str, word: str) -> float:
    terminal.pause(GAP_SECONDS)
    return terminal.answer_time(keys, word)
