"""Memory as a subject: its schedules, its invalid traces and its deliberate faults."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from .._checking.moves import BOOLEAN, NUMBER, Move
from .._checking.subject import Fault, Schedule, Step, Subject, Trace
from .memory_world import ENDINGS, MemoryWorld
from .program import in_new_folder
from .spoiling import changing, seeing

_PACKAGE = "generalist.archive._memory"
_INTENTS = {"turn": 10, "pause": 2, "resume": 3, "search": 2, "forget": 3, "restart": 1}
_ENOUGH_STEPS = 20


def _generate(seed: int) -> Schedule:
    random = Random(seed)
    moves: list[list[object]] = [["restart", True]] if random.random() < 0.5 else []
    if random.random() < 0.8:
        moves += [["resume"], ["work", 1]]
    for intent in random.choices(list(_INTENTS), list(_INTENTS.values()), k=random.randint(5, 9)):
        moves += _carry_out(intent, random)
    return [*moves, ["work", _ENOUGH_STEPS]]


def _carry_out(intent: str, random: Random) -> Iterator[list[object]]:
    if intent == "turn":
        yield ["start_turn", random.random() < 0.5]
        yield from _meanwhile(random, finishes=0.7)
        yield ["end_turn", random.choice(ENDINGS)]
        yield from _meanwhile(random, finishes=0.3)
    elif intent == "restart":
        yield ["restart", random.random() < 0.5]
    else:
        yield ["forget", random.randrange(8)] if intent == "forget" else [intent]
        yield from _meanwhile(random, finishes=0.95)


def _meanwhile(random: Random, finishes: float) -> Iterator[list[object]]:
    """The worker gets some way, perhaps into trouble, and may then catch up."""
    if random.random() < 0.08:
        yield ["cancel"]
    if random.random() < 0.25:
        yield ["work", random.randrange(4)]
        yield ["fail"] if random.random() < 0.65 else ["crash", random.random() < 0.5]
    if random.random() < finishes:
        yield ["work", _ENOUGH_STEPS]


def _play(schedule: Schedule) -> Trace:
    return in_new_folder(lambda folder: MemoryWorld(folder).play(schedule))


def _unindexed(step: Step) -> list[Step] | None:
    disk = step.state["disk"]
    return seeing(step, disk={**disk, "index": frozenset()}) if isinstance(disk, dict) else None


MEMORY = Subject(
    name="Memory",
    actions=(
        *("Resume", "Pause", "Search", "Forget", "StartTurn", "EndTurn", "Cancel"),
        *("RunSwitch", "Write", "Commit", "Skip", "RunSearch", "RunRecall", "RunFind", "RunErase"),
        *("DiskError", "Restart", "Crash"),
    ),
    schedules=500,
    moves={
        **dict.fromkeys(("resume", "pause", "search", "cancel", "fail"), Move()),
        **dict.fromkeys(("forget", "work"), Move(NUMBER)),
        **dict.fromkeys(("start_turn", "restart", "crash"), Move(BOOLEAN)),
        "end_turn": Move(ENDINGS),
    },
    generate=_generate,
    play=_play,
    spoilers={
        "an episode is committed without its index": changing("Commit", _unindexed),
        "a commit comes one write early": changing("Write", lambda step: []),
        "a capture writes while paused": changing(
            "Skip", lambda step: [replace(step, action="Write")]
        ),
        "a forgotten episode is shown": changing(
            "RunErase", lambda step: seeing(step, shown=step.state["forgotten"])
        ),
        "an episode is sent without a recall": changing(
            "StartTurn", lambda step: seeing(step, sent=frozenset({1}))
        ),
    },
    faults=(
        Fault(
            "capture while paused",
            f"{_PACKAGE}.memory",
            "store.capture(self._scope.id, episode)",
            "store.add(self._scope.id, [episode])",
        ),
        Fault(
            "the newest job runs first",
            f"{_PACKAGE}.thread",
            "from queue import SimpleQueue",
            "from queue import LifoQueue as SimpleQueue",
        ),
        Fault(
            "a capture displaces those that are queued",
            f"{_PACKAGE}.memory",
            "self._captures.add(capture)",
            "[each.cancel() for each in self._captures], self._captures.add(capture)",
        ),
        Fault(
            "a capture is not one transaction",
            f"{_PACKAGE}.database",
            'run("BEGIN IMMEDIATE" if writes else "BEGIN")',
            "pass",
        ),
        Fault(
            "forgotten text stays in the log",
            f"{_PACKAGE}.store",
            "return self._database.erase()",
            "return True",
        ),
        Fault(
            "recall while it is off",
            f"{_PACKAGE}.memory",
            'self._settings.recall != "auto" or not prompt',
            "not prompt",
        ),
    ),
)
