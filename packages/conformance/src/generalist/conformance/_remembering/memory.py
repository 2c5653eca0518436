"""One scope's memory against `specs/Memory.tla`: the simulator, its schedules and its faults."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from generalist.archive import Scope
from generalist.conformance._checking.subject import (
    BOOLEAN,
    NUMBER,
    Fault,
    Move,
    Schedule,
    Step,
    Subject,
    Trace,
    Value,
    changing,
    seeing,
)
from generalist.conformance._remembering import files
from generalist.conformance._remembering.files import TOPIC, mark, marks
from generalist.conformance._remembering.held_thread import QueuedOperation
from generalist.conformance._remembering.program import SteppedProgram, in_new_folder, require
from generalist.core import AssistantMessage, Notice, ProviderError, TableShown, Text, ToolCall

_ANSWER = "Noted."
_LOOK_UP = ToolCall("call", "search_memories", {"query": TOPIC, "scope": "all"})
_REPLIES = {
    "done": AssistantMessage((Text(_ANSWER),)),
    "denied": AssistantMessage((_LOOK_UP,)),
    "refused": AssistantMessage((), "refusal"),
    "out_of_budget": AssistantMessage((), "length"),
}
ENDINGS = (*_REPLIES, "failed", "interrupted")
_ACTIONS = {
    "resume": "RunSwitch",
    "pause": "RunSwitch",
    "search": "RunSearch",
    "recall": "RunRecall",
    "find": "RunFind",
    "erase": "RunErase",
}
_PACKAGE = "generalist.archive._memory"
_INTENTS = {"turn": 10, "pause": 2, "resume": 3, "search": 2, "forget": 3, "restart": 1}
_ENOUGH_STEPS = 20


class MemoryWorld:
    """Plays a schedule on the real memory, checks the invariants, and records the trace.

    Each public method but `play` is a move. One that does not fit the moment does nothing.
    """

    def __init__(self, folder: Path) -> None:
        self._profile = folder / "profile"
        self._program = SteppedProgram(self._profile, Scope.shared())
        self._trace: list[Step] = []
        self._turn_of_id: dict[str, int] = {}
        # What the user did and was told. The invariants hold the files and requests to this.
        self._recall = False
        self._told_capturing = False
        self._turns = 0
        self._asked = ""
        self._outcomes: dict[int, str] = {}
        self._consented: set[int] = set()
        self._lost: set[int] = set()
        self._forgotten: set[int] = set()

    async def play(self, schedule: Schedule) -> Trace:
        try:
            for move, *arguments in schedule:
                await getattr(self, move)(*arguments)
        finally:
            await self._program.aclose()
        return self._trace

    async def resume(self) -> None:
        await self._ask("/memory resume", "Resume")

    async def pause(self) -> None:
        await self._ask("/memory pause", "Pause")

    async def search(self) -> None:
        await self._ask(f"/memory search {TOPIC}", "Search")

    async def forget(self, choice: int) -> None:
        """Any episode that was ever stored, so perhaps one that is already forgotten."""
        if known := list(self._turn_of_id.items()):
            id, turn = known[choice % len(known)]
            await self._ask(f"/memory forget {id}", "Forget", turn)

    async def start_turn(self, in_new_conversation: bool) -> None:
        if not self._program.is_busy:
            if in_new_conversation:  # Recall leaves out the conversation in hand.
                await self._program.submit("/clear")
            self._turns += 1
            await self._ask(_prompt(self._turns), "StartTurn")

    async def end_turn(self, ending: str) -> None:
        program = self._program
        if not program.provider.is_waiting:
            return
        if ending == "interrupted":
            await program.interrupt()
        else:
            await program.reply(_REPLIES.get(ending) or ProviderError("The model is down."))
        if program.question:
            await program.answer("deny_once")
        self._note_ending(ending)
        self._record("EndTurn")

    async def cancel(self) -> None:
        if self._program.thread.is_awaited:
            await self._program.interrupt()
            if self._asked == "StartTurn":
                self._note_ending("interrupted")
            self._record("Cancel")

    async def work(self, steps: int) -> None:
        for _ in range(steps):
            await self._step(failing=False)

    async def fail(self) -> None:
        """The thread's next step meets a disk error: at a capture's next write, or at a commit."""
        await self._step(failing=True)

    async def restart(self, recall: bool) -> None:
        await self.cancel()
        await self.end_turn("interrupted")
        await self._program.begin_exit()
        while self._program.thread.operations:
            await self._step(failing=False)
        await self._start_again("Restart", recall)

    async def crash(self, recall: bool) -> None:
        """The program goes on in a copy of the files as they are, whatever was under way."""
        self._lost |= self._queued()
        left = self._profile.with_name(f"after-{len(self._trace)}")
        files.copy_as_left(self._profile, left)
        self._profile = left
        await self._start_again("Crash", recall)

    async def _start_again(self, action: str, recall: bool) -> None:
        await self._program.aclose()
        self._program = SteppedProgram(self._profile, Scope.shared(), recall=recall)
        self._recall = recall
        self._asked = ""
        self._record(action, recall)

    async def _ask(self, line: str, action: str, *arguments: Value) -> None:
        if not self._program.is_busy:
            self._asked = action
            await self._program.submit(line)
            self._record(action, *arguments)

    async def _step(self, *, failing: bool) -> None:
        thread = self._program.thread
        if not thread.operations:
            return
        had_written = bool(thread.uncommitted)
        operation = thread.step(failing=failing)
        await self._program.rest()
        if thread.failed:
            self._lost |= marks(operation.about)
            self._record("DiskError")
        elif operation in thread.operations:
            self._record("Write")
        elif operation.kind == "capture" or operation.future.cancelled():
            self._record("Commit" if had_written else "Skip")
        else:
            self._record(_ACTIONS[operation.kind])

    def _note_ending(self, outcome: str) -> None:
        self._outcomes[self._turns] = outcome
        if self._told_capturing:
            self._consented.add(self._turns)

    def _queued(self) -> frozenset[int]:
        return marks(" ".join(operation.about for operation in self._program.thread.operations))

    def _record(self, action: str, *arguments: Value) -> None:
        program = self._program
        disk = files.database(self._profile)
        rows = tuple(min(marks(row.prompt), default=0) for row in disk.rows)
        self._turn_of_id |= {row.id: turn for row, turn in zip(disk.rows, rows, strict=True)}
        shown = self._read_screen()
        sent = frozenset(program.provider.sent)
        program.provider.sent.clear()
        self._check_captures(disk, rows)
        self._check_retrieval(shown, sent)
        state: dict[str, Value] = {
            "answering": program.provider.is_waiting,
            "queue": tuple(map(self._describe, program.thread.operations)),
            "draft": tuple(program.thread.uncommitted),
            "disk": {
                "capturing": disk.capturing,
                "rows": rows,
                "index": disk.index,
                "count": disk.count,
            },
            "shown": shown,
            "sent": sent,
            "forgotten": frozenset(self._forgotten),
        }
        self._trace.append(Step(action, arguments, state))

    def _describe(self, operation: QueuedOperation) -> Value:
        if operation.future.cancelled():
            return {"kind": "cancelled", "turn": 0}
        turn = min(marks(operation.about), default=self._turn_of_id.get(operation.about, 0))
        return {"kind": operation.kind, "turn": turn}

    def _read_screen(self) -> frozenset[int]:
        """Take in what the user has been told, and return the turns that they were shown."""
        shown: frozenset[int] = frozenset()
        for event in self._program.events:
            if isinstance(event, TableShown):
                shown |= marks(str(event.rows))
            elif isinstance(event, Notice) and event.text.startswith("Memory capture is"):
                self._told_capturing = event.text.startswith("Memory capture is on")
            elif isinstance(event, Notice) and " is forgotten." in event.text:
                self._forgotten.add(self._turn_of_id[event.text.split()[0]])
        self._program.events.clear()
        return shown

    def _check_captures(self, disk: files.DatabaseContents, rows: tuple[int, ...]) -> None:
        extra = set(rows) - self._consented
        require(not extra, "CapturedOnlyWhenEnabled", f"turns {extra} ended while it was paused")
        require(list(rows) == sorted(set(rows)), "CapturedInOrder", f"the order is {rows}")
        gone = self._consented - {*rows, *self._queued(), *self._lost, *self._forgotten}
        require(not gone, "NoCaptureDropped", f"turns {gone} are not stored")
        require(
            disk.index == set(rows) and disk.count == len(rows),
            "WholeOrAbsent",
            f"the rows are {rows}, the index has {set(disk.index)} and the count is {disk.count}",
        )
        for row, turn in zip(disk.rows, rows, strict=True):
            outcome = self._outcomes[turn]
            said = _prompt(turn), _ANSWER if outcome == "done" else "", outcome
            kept = row.prompt, row.answer, row.outcome
            require(kept == said, "WholeOrAbsent", f"turn {turn} is stored as {kept}")

    def _check_retrieval(self, shown: frozenset[int], sent: frozenset[int]) -> None:
        if self._forgotten:
            back = self._forgotten & (files.marks_in_bytes(self._profile) | shown | sent)
            require(not back, "ForgottenStaysForgotten", f"the text of turns {back} is still there")
        may_show = self._asked == "Search"
        may_send = self._recall and self._asked == "StartTurn"
        require(may_show or not shown, "RetrievedOnlyOnRequest", f"{set(shown)} was shown")
        require(may_send or not sent, "RetrievedOnlyOnRequest", f"{set(sent)} was sent")


def _prompt(turn: int) -> str:
    return f"{TOPIC} {mark(turn)}"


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
    """The thread gets some way, perhaps into trouble, and may then catch up."""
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
