"""The session, loop, gate and journal, as the checker sees them."""

from generalist.conformance._checking.subject import Schedule, Subject, Trace
from generalist.conformance._runtime import invariants, schedules, world
from generalist.conformance._runtime.abstraction import trace_of
from generalist.conformance._runtime.faults import FAULTS
from generalist.conformance._runtime.spoilers import SPOILERS

_ACTIONS = (
    *(
        "Submit",
        "Withdraw",
        "Interrupt",
        "ResumeQueue",
        "Quit",
        "ClearGoal",
        "Answer",
        "AnswerLate",
    ),
    *("NextJob", "Settle", "HandBack", "PutBack", "Note", "StartPrompt", "ContinueGoal"),
    *("TakeCommand", "SetGoal", "FailCommand", "Retract", "CarryOn"),
    *("Steer", "Request", "BackOff", "Reply", "Overflow", "Compact", "EndTurn", "PauseGoal"),
    *("Ask", "CloseQuestion", "DecideByAnswer", "DecideByRule", "Run"),
    *("CallFromScript", "ReturnToScript", "CompleteGoal", "Finish", "Deny", "Abandon"),
    *("Save", "Show", "FailToSave", "Exit", "Crash", "Recover"),
)


def _play(schedule: Schedule) -> Trace:
    record = world.run(schedule)
    invariants.check(record)
    return trace_of(record)


RUNTIME = Subject(
    name="Runtime",
    actions=_ACTIONS,
    schedules=10_000,
    moves=schedules.MOVES,
    generate=schedules.generate,
    play=_play,
    spoilers=SPOILERS,
    faults=FAULTS,
)
