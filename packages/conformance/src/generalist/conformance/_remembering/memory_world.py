"""Plays a schedule on one scope's memory, and records it in the terms of `specs/Memory.tla`."""

from pathlib import Path

from generalist.archive import Scope
from generalist.core import AssistantMessage, Notice, ProviderError, TableShown, Text, ToolCall

from .._checking.subject import Schedule, Step, Trace, Value
from . import files
from .files import TOPIC, mark, marks
from .program import Program, require
from .worker import Job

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


class MemoryWorld:
    """Each public method but `play` is a move. One that does not fit the moment does nothing."""

    def __init__(self, folder: Path) -> None:
        self._profile = folder / "profile"
        self._program = Program(self._profile, Scope.shared())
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
        if self._program.worker.is_awaited:
            await self._program.interrupt()
            if self._asked == "StartTurn":
                self._note_ending("interrupted")
            self._record("Cancel")

    async def work(self, steps: int) -> None:
        for _ in range(steps):
            await self._step(failing=False)

    async def fail(self) -> None:
        """The worker's next step meets a disk error: at a capture's next write, or at a commit."""
        await self._step(failing=True)

    async def restart(self, recall: bool) -> None:
        await self.cancel()
        await self.end_turn("interrupted")
        await self._program.begin_exit()
        while self._program.worker.jobs:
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
        self._program = Program(self._profile, Scope.shared(), recall=recall)
        self._recall = recall
        self._asked = ""
        self._record(action, recall)

    async def _ask(self, line: str, action: str, *arguments: Value) -> None:
        if not self._program.is_busy:
            self._asked = action
            await self._program.submit(line)
            self._record(action, *arguments)

    async def _step(self, *, failing: bool) -> None:
        worker = self._program.worker
        if not worker.jobs:
            return
        had_written = bool(worker.draft)
        job = worker.step(failing=failing)
        await self._program.rest()
        if worker.failed:
            self._lost |= marks(job.about)
            self._record("DiskError")
        elif job in worker.jobs:
            self._record("Write")
        elif job.kind == "capture" or job.future.cancelled():
            self._record("Commit" if had_written else "Skip")
        else:
            self._record(_ACTIONS[job.kind])

    def _note_ending(self, outcome: str) -> None:
        self._outcomes[self._turns] = outcome
        if self._told_capturing:
            self._consented.add(self._turns)

    def _queued(self) -> frozenset[int]:
        return marks(" ".join(job.about for job in self._program.worker.jobs))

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
            "queue": tuple(map(self._job, program.worker.jobs)),
            "draft": tuple(program.worker.draft),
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

    def _job(self, job: Job) -> Value:
        if job.future.cancelled():
            return {"kind": "cancelled", "turn": 0}
        turn = min(marks(job.about), default=self._turn_of_id.get(job.about, 0))
        return {"kind": job.kind, "turn": turn}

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

    def _check_captures(self, disk: files.Database, rows: tuple[int, ...]) -> None:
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
