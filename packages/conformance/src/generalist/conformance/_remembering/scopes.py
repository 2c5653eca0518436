"""The archive's scopes as a subject: schedules, invalid traces and deliberate faults."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from .._checking.moves import BOOLEAN, NUMBER, Move
from .._checking.subject import Fault, Schedule, Step, Subject, Trace
from .program import in_new_folder
from .scopes_world import KIND_OF_TOOL, MOST_NOTES, REACHES, SCOPES, Input, ScopesWorld
from .spoiling import changing, seeing

_PACKAGE = "generalist.archive._memory"


def _generate(seed: int) -> Schedule:
    random = Random(seed)
    moves: list[list[object]] = []
    for scope in random.sample(SCOPES, random.randint(2, 3)):
        moves += [["restart", scope], ["say", random.random() < 0.3]]
        for _ in range(random.randrange(3)):
            moves += _write(random) if random.random() < 0.5 else _read(random)
    return [*moves, *_read(random)]


def _write(random: Random) -> Iterator[list[object]]:
    if random.random() < 0.5:
        yield ["say", random.random() < 0.3]
        yield ["work", random.randrange(3)]
    else:
        yield ["erase", random.choice(["conversation", "episode"]), random.randrange(MOST_NOTES)]


def _read(random: Random) -> Iterator[list[object]]:
    tool = random.choice(list(KIND_OF_TOOL))
    reach = random.choice(REACHES)
    label = random.choice(SCOPES) if random.random() < 0.25 else ""
    yield ["call", tool, reach, label, random.choice([0, random.randint(1, MOST_NOTES)])]
    yield from _cheat(random)
    if swapped := random.choice(["reach", "note"]) if random.random() < 0.1 else "":
        yield ["swap", swapped]
    yield ["answer", random.random() < 0.85]
    yield from _cheat(random)
    if random.random() < 0.85:  # Otherwise its grant is left over, for a later cheat to try.
        yield ["present", "own", swapped]
    yield from _cheat(random)
    yield ["finish"]
    yield from _cheat(random)


def _cheat(random: Random) -> Iterator[list[object]]:
    if random.random() < 0.4:
        proof = random.choice(["own", "earlier", "forged"])
        yield ["present", proof, random.choice(Input._fields) if random.random() < 0.5 else ""]


def _play(schedule: Schedule) -> Trace:
    return in_new_folder(lambda folder: ScopesWorld(folder).play(schedule))


def _misfiled(step: Step) -> list[Step] | None:
    stored = step.state["stored"]
    if not isinstance(stored, frozenset):
        return None
    return seeing(step, stored=stored | {("episode", scope, 1) for scope in SCOPES})


ARCHIVE_SCOPE = Subject(
    name="ArchiveScope",
    actions=(
        *("Say", "Capture", "Erase", "Restart"),
        *("Call", "Allow", "Deny", "Disclose", "Refuse", "Return"),
    ),
    schedules=500,
    moves={
        "say": Move(BOOLEAN),
        "work": Move(NUMBER, optional=1),
        "erase": Move(("conversation", "episode"), NUMBER),
        "restart": Move(SCOPES),
        "call": Move(tuple(KIND_OF_TOOL), REACHES, ("", *SCOPES), NUMBER),
        "swap": Move(Input._fields),
        "answer": Move(BOOLEAN),
        "present": Move(("own", "earlier", "forged"), ("", *Input._fields)),
        "finish": Move(),
    },
    generate=_generate,
    play=_play,
    spoilers={
        "an episode lands in other scopes": changing("Capture", _misfiled),
        "a call runs that nobody allowed": changing("Allow", lambda step: []),
        "a grant is used twice": changing("Disclose", lambda step: [step, step]),
        "a forged proof is taken": changing(
            "Disclose", lambda step: [replace(step, arguments=(step.arguments[0], "forged"))]
        ),
        "a denied call sends a note": changing(
            "Deny", lambda step: seeing(step, sent=frozenset({1}))
        ),
    },
    faults=(
        Fault(
            "an episode is written to the global scope",
            f"{_PACKAGE}.store",
            "_insert(session, scope, [_values(scope, episode)])",
            '_insert(session, "global", [_values("global", episode)])',
        ),
        Fault(
            "a save is written to the global scope",
            "generalist.archive._folder",
            'self._saves = self.path / "saves"',
            'self._saves = self.path.with_name("global") / "saves"',
        ),
        Fault(
            "the grant is not checked",
            f"{_PACKAGE}.archive_tools",
            "Grant(context).redeem(name, arguments)",
            "pass",
        ),
        Fault(
            "a forged context is believed",
            "generalist.core._gate.gated_call",
            "context if isinstance(context, GatedCall) else None",
            "context",
        ),
        Fault(
            "a grant follows arguments that changed after the question",
            "generalist.core._gate.gated_call",
            "self._granted = asked",
            "self._granted = (self._call.name, digest(self._call.arguments))",
        ),
        Fault(
            "a read's label is not held to its scope",
            f"{_PACKAGE}.archive_tools",
            "if not self._covers(reach, label):",
            "if False:",
        ),
        Fault(
            "other_projects takes in the global scope",
            f"{_PACKAGE}.archive_tools",
            "not (is_current or is_global)",
            "not is_current",
        ),
    ),
)
