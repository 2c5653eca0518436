"""From a record of the real runtime to a trace: each fact becomes the action that it stands for.

Nothing here says what should have happened. TLC judges. A step's queue, history, goal, pause and
`busy` were read from the session. The rest of its state is worked out here from the facts.
"""

from dataclasses import replace
from itertools import takewhile

from generalist.conformance._checking.subject import Step, Trace, Value
from generalist.conformance._runtime import record as facts
from generalist.conformance._runtime.abstraction_terms import (
    Terms,
    kind_of_answer,
    kind_of_line,
    kind_of_message,
    kind_of_tool,
)
from generalist.conformance._runtime.prompting import acknowledgements
from generalist.conformance._runtime.record import Fact, Record, State
from generalist.core import (
    AssistantMessage,
    CompactionEnded,
    CompactionStarted,
    Decision,
    Event,
    PermissionDecided,
    QueueItem,
    Retrying,
    ToolCall,
    ToolFinished,
    ToolResult,
    ToolStarted,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import Compaction, Entry, GoalSet, QueueMoved, Retraction, Unqueued

_CLEAR = "/goal clear"
_CLOSINGS = {"denied": "Deny", "interrupted": "Abandon"}


def trace_of(record: Record) -> Trace:
    return _Reader(record).read()


class _Reader:
    def __init__(self, record: Record) -> None:
        self._record: Record = []
        self._shown_after: dict[int, list[str]] = {}
        for each, texts in zip(record, acknowledgements(record), strict=True):
            if not isinstance(each.fact, facts.Shown):
                self._record.append(each)
            self._shown_after.setdefault(len(self._record) - 1, []).extend(texts)
        self._shown: set[str] = set()
        self._at = 0
        self._steps: list[Step] = []
        self._terms = Terms()
        self._ran: tuple[Value, ...] = ()
        self._forget_process()

    def read(self) -> Trace:
        for at, observation in enumerate(self._record):
            self._at = at
            taken = len(self._steps)
            self._read_fact(observation.fact)
            if len(self._steps) == taken:
                self._read_change()
            self._show(self._shown_after[at])
        return self._steps

    def _forget_process(self) -> None:
        self._last = self._now
        self._steps_at_entry: dict[int, int] = {}
        self._entries = 0
        self._questions = 0
        self._submitted: facts.Submitted | None = None
        self._deleted: QueueItem | None = None
        self._asking: ToolCall | None = None
        self._running: ToolCall | None = None
        self._answered = False
        self._in_turn = False
        self._in_script = False
        self._summarising = False
        self._holds_prompt = False
        self._has_cleared = False

    @property
    def _now(self) -> State:
        return self._record[self._at].state

    @property
    def _next(self) -> State:
        """For a fact that is noted before all of its effect."""
        return self._record[self._at + 1].state

    def _step(self, action: str, *arguments: Value, state: State | None = None) -> None:
        state = state or self._now
        self._last = state
        seen: dict[str, Value] = {
            "queue": self._terms.queue(state.queue),
            "history": self._terms.history(state.view),
            "heard": self._terms.heard,
            "goal": bool(state.goal),
            "paused": state.goal_paused,
            "pausedLines": frozenset(map(self._terms.line, state.paused)),
            "busy": state.busy,
            "inTurn": self._in_turn,
            "question": self._questions if self._asking else 0,
            "ran": self._ran,
        }
        self._steps.append(Step(action, arguments, seen))

    def _read_fact(self, fact: Fact) -> None:
        self._read_user(fact)
        self._read_runtime(fact)
        self._read_world(fact)

    def _read_change(self) -> None:
        """These three have no fact of their own."""
        if self._last.busy and not self._now.busy:
            self._end_job("Settle")
        elif self._now.goal_paused and not self._last.goal_paused:
            self._step("PauseGoal")
        elif set(self._now.paused) - set(self._last.paused):
            self._step("FailCommand")

    def _show(self, texts: list[str]) -> None:
        """Only the first time that a prompt is shown as accepted counts."""
        for text in texts:
            if kind_of_line(text) == "prompt" and text not in self._shown:
                self._shown.add(text)
                self._steps.append(Step("Show", (self._terms.prompt(text),), self._steps[-1].state))

    # The user.

    def _read_user(self, fact: Fact) -> None:
        now = self._now
        match fact:
            case facts.Submitted(line) if line == _CLEAR:
                self._has_cleared = True
            case facts.Submitted():
                self._submitted = fact
            case facts.Deleted(item):
                self._deleted = item
            case facts.Interrupted() if now.busy:
                self._step("Interrupt", state=self._next if _has_work_to_pause(now) else now)
            case facts.QueueResumed():
                self._step("ResumeQueue", state=replace(now, paused=()))
            case facts.Exiting():
                self._step("Quit")
            case facts.Answered(question, _, decision):
                self._answer(question, decision)

    def _submit(self, submitted: facts.Submitted, item: QueueItem | None) -> None:
        kind = kind_of_line(submitted.line)
        self._submitted = None
        self._holds_prompt |= kind == "prompt" and not item
        self._terms.typed(submitted.line, item)
        self._step("Submit", kind, submitted.follow_up)

    def _answer(self, question: int, decision: Decision | None) -> None:
        if self._asking and question == self._questions and not self._answered:
            self._answered = True
            offered = decision is not Decision.ALLOW_SCRIPT or self._asking.name == "script"
            self._step("Answer", question, kind_of_answer(decision) if offered else "no")
        else:
            self._step("AnswerLate", question)

    # The runtime.

    def _read_runtime(self, fact: Fact) -> None:
        match fact:
            case facts.Picked() if self._submitted:
                self._submit(self._submitted, None)
            case facts.Picked():
                self._end_job("NextJob")
            case facts.Began("turn", None):
                self._in_turn = True
                self._step("CarryOn")
            case facts.Appended(entry):
                self._terms.appended(entry)
                self._read_queue_entry(entry)
                self._read_history_entry(entry)
                self._entries += 1
                self._steps_at_entry[self._entries] = len(self._steps)
            case facts.Emitted(event):
                self._read_event(event)
            case facts.Requested(messages, for_summary=False):
                self._step("Request", self._terms.history(messages))
            case facts.Asked(call, parent_id):
                self._reach_gate(call.id)
                self._asking = call
                self._answered = False
                self._questions += 1
                self._step(
                    "Ask", self._terms.call(parent_id or call.id, bool(parent_id), call.name)
                )
            case facts.Decided(_, decision):
                self._asking = None
                self._step("CloseQuestion", kind_of_answer(decision) if decision else "none")
            case facts.Ran(call_id, tool):
                self._run(call_id, tool)

    def _end_job(self, action: str) -> None:
        if self._holds_prompt:  # it was never in the queue, so no entry shows it leaving
            self._holds_prompt = False
            self._step("HandBack", state=self._last)
        self._step(action)

    def _read_queue_entry(self, entry: Entry) -> None:
        match entry:
            case QueueItem() if self._submitted:
                self._submit(self._submitted, entry)
            case QueueItem() if self._now.queue == (entry,):
                self._put_back()
            case QueueMoved() if self._holds_prompt:
                self._put_back()
            case Unqueued(item_id):
                self._unqueue(next(item for item in self._last.queue if item.id == item_id))

    def _read_history_entry(self, entry: Entry) -> None:
        match entry:
            case UserMessage():
                self._commit(kind_of_message(entry))
            case AssistantMessage():
                self._step("Reply", len(entry.calls))
            case ToolResult():
                self._running = None
                self._step(_CLOSINGS.get(entry.outcome, "Finish"))
            case GoalSet(""):
                completes = self._running and self._running.name == "update_goal"
                self._step("CompleteGoal" if completes else "ClearGoal")
            case GoalSet():
                self._step("SetGoal", state=self._next if self._now.goal_paused else None)
            case Retraction():
                self._step("Retract")
            case Compaction(kept=kept):
                self._step("Compact", kept)

    def _put_back(self) -> None:
        self._holds_prompt = False
        self._step("PutBack")

    def _unqueue(self, item: QueueItem) -> None:
        kind = kind_of_line(item.text)
        deleted = self._deleted
        self._deleted = None
        if item == deleted or (kind == "goal" and self._has_cleared and not self._sets_goal(item)):
            self._step("Withdraw", self._terms.line(item))
        else:
            self._step("HandBack" if kind == "prompt" else "TakeCommand")

    def _sets_goal(self, item: QueueItem) -> bool:
        """A waiting /goal leaves the queue either to run, or because of /goal clear."""
        later = (observation.fact for observation in self._record[self._at :])
        in_this_job = takewhile(lambda f: not isinstance(f, facts.Picked | facts.Started), later)
        return facts.Appended(GoalSet(item.text.removeprefix("/goal "))) in in_this_job

    def _commit(self, kind: str) -> None:
        if kind == "note":
            self._step("Note")
        elif self._in_turn:
            self._step("Steer")
        else:
            self._in_turn = True
            self._holds_prompt = False
            self._step("StartPrompt" if kind == "prompt" else "ContinueGoal")

    def _read_event(self, event: Event) -> None:
        match event:
            case CompactionStarted() | CompactionEnded():
                self._summarising = isinstance(event, CompactionStarted)
            case Retrying() if not self._summarising:
                self._step("BackOff")
            case PermissionDecided(_, _, allowed, "handler"):
                self._step("DecideByAnswer", allowed)
            case PermissionDecided(call_id, tool, allowed):
                self._reach_gate(call_id)
                self._step("DecideByRule", kind_of_tool(tool), allowed)
            case ToolStarted(call, None):
                self._running = call
                if call.name == "update_goal":  # the host's own tool, which notes no `Ran`
                    self._run(call.id, call.name)
            case ToolFinished(parent_id=str()):
                self._in_script = False
                self._step("ReturnToScript")
            case TurnEnded(outcome):
                self._in_turn = False
                self._step("EndTurn", outcome, state=replace(self._now, paused=self._next.paused))

    def _reach_gate(self, call_id: str) -> None:
        if self._terms.is_inner(call_id) and not self._in_script:
            self._in_script = True
            self._step("CallFromScript")

    def _run(self, call_id: str, tool: str) -> None:
        outer_id, dot, _ = call_id.partition(".")
        self._ran += (self._terms.call(outer_id, bool(dot), tool),)
        self._step("Run")

    # The world.

    def _read_world(self, fact: Fact) -> None:
        match fact:
            case facts.Replied("overflow") if not self._summarising:
                self._step("Overflow")
            case facts.Written():
                self._save()
            case facts.WriteFailed():
                self._step("FailToSave")
            case facts.Crashed() | facts.Exited():
                action = "Exit" if fact == facts.Exited(saved=True) else "Crash"
                self._steps.append(Step(action, (), {"ran": self._ran}))
            case facts.Started(_, entries, repairs) if self._steps:
                self._forget_process()
                self._terms.opened(entries)
                self._step("Recover")
                self._entries = len(entries) + len(repairs)
                self._steps_at_entry[self._entries] = len(self._steps)

    def _save(self) -> None:
        """A write that was cut short counts as a whole one, made after its last whole entry."""
        if self._now.durable == self._entries:
            self._step("Save")
        elif at := self._steps_at_entry.get(self._now.durable):
            self._steps.insert(at, Step("Save", (), self._steps[at - 1].state))
            for entry in range(self._now.durable + 1, self._entries + 1):
                self._steps_at_entry[entry] += 1


def _has_work_to_pause(state: State) -> bool:
    return state.queue != state.paused or (bool(state.goal) and not state.goal_paused)
