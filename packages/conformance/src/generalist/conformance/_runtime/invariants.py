"""What must hold of every record. This judges from the record alone, apart from the TLA+ model."""

from collections.abc import Callable, Iterable, Iterator

from generalist.conformance._checking.subject import Violation
from generalist.conformance._runtime import prompting
from generalist.conformance._runtime.record import (
    Answered,
    Appended,
    Asked,
    Began,
    Crashed,
    Decided,
    Drained,
    Ended,
    Exited,
    Interrupted,
    Ran,
    Record,
    Requested,
    Shown,
    Started,
    Strayed,
)
from generalist.core import (
    AssistantMessage,
    BusyChanged,
    Decision,
    Message,
    PermissionAsked,
    QuestionClosed,
    ToolResult,
    TurnEnded,
    TurnStarted,
    UserMessage,
)
from generalist.core._internal import Entry, PermissionsSet

Problems = Iterator[str]


def check(record: Record) -> None:
    """Raise `Violation` for the first invariant that the record breaks."""
    for name, problems_in in _INVARIANTS.items():
        for problem in problems_in(record):
            raise Violation(f"{name}: {problem}")


def _history_valid(record: Record) -> Problems:
    for seen in record:
        match seen.fact:
            case Requested(messages, for_summary):
                yield from _unpaired(messages)
                if not messages or isinstance(messages[-1], AssistantMessage):
                    yield "a request leaves the model nothing to answer"
                if not for_summary and messages != seen.state.view:
                    yield "a request is not the conversation's view"
            case Ended() | Started():
                yield from _unpaired(seen.state.view)


def _unpaired(messages: Iterable[Message]) -> Problems:
    waiting: list[str] = []
    for message in messages:
        if not isinstance(message, ToolResult):
            yield from (f"the call {call} has no result" for call in waiting)
            waiting = [c.id for c in message.calls] if isinstance(message, AssistantMessage) else []
        elif message.call_id in waiting:
            waiting.remove(message.call_id)
        else:
            yield f"no call waits for the result {message.call_id}"
    yield from (f"the call {call} has no result" for call in waiting)


def _saved_first(record: Record) -> Problems:
    """No request is sent and no tool runs on a history that a crash could take back."""
    log: list[Entry] = []
    for seen in record:
        match seen.fact:
            case Started(_, entries, repairs):
                log = [*entries, *repairs]
            case Appended(entry):
                log.append(entry)
            case Requested() | Ran():
                if any(isinstance(entry, Message) for entry in log[seen.state.durable :]):
                    yield f"{type(seen.fact).__name__} with messages that are not on disk"


def _recoverable(record: Record) -> Problems:
    log: list[Entry] = []
    durable = 0
    for seen in record:
        match seen.fact:
            case Appended(entry):
                log.append(entry)
            case Crashed() | Exited():
                durable = seen.state.durable
                if seen.fact == Exited(saved=True) and 0 < durable < len(log):
                    yield "a clean exit left entries unwritten"
            case Started(how, entries, repairs):
                if list(entries) != log[:durable]:
                    yield f"{durable} entries were on disk, and {len(entries)} others were read"
                if (seen.state.queue or seen.state.goal) and how != "recovered":
                    yield "pending work was not offered for recovery"
                log = [*entries, *repairs]


def _late_answers_grant_nothing(record: Record) -> Problems:
    """The gate hears the first answer given to that very question while it stood, or none."""
    standing = ""
    due = set[Decision]()
    for seen in record:
        match seen.fact:
            case Asked(call):
                standing = call.id
                due = set()
            case Answered(_, call_id, decision) if call_id == standing:
                standing = ""
                due = {decision or Decision.DENY_ONCE, Decision.DENY_ONCE}
            case Interrupted():
                standing = ""
            case Decided(call, decision) if decision and decision not in due:
                yield f"{call.id} got the answer {decision}, which it was not given in time"


def _runs_are_granted(record: Record) -> Problems:
    calls = set[str]()
    always = set[str]()
    denied = False
    for seen in record:
        match seen.fact:
            case Started(_, entries):
                saved = [{}, *(e.by_name for e in entries if isinstance(e, PermissionsSet))][-1]
                calls = set()
                always = {tool for tool in always if saved.get(tool)}
            case Began():
                denied = False
            case Decided(call, decision) if decision:
                denied |= not decision.allows
                calls |= {call.id} if decision.allows else set()
                calls |= {f"{call.id}.1"} if decision is Decision.ALLOW_SCRIPT else set()
                always |= {call.name} if decision is Decision.ALLOW_ALWAYS else set()
            case Ran(call_id, tool) if call_id not in calls and tool not in always:
                yield f"{call_id} ran with no grant"
            case Ran() | Requested() if denied:
                yield "the turn went on after a denial"


def _runs_at_most_once(record: Record) -> Problems:
    """And the model is never told that a call did not run, if it did."""
    ran: set[str] = set()
    for seen in record:
        match seen.fact:
            case Ran(call_id):
                if call_id in ran:
                    yield f"{call_id} ran twice"
                ran.add(call_id)
            case Appended(ToolResult(call_id, text)) if call_id in ran:
                if text.startswith(("Not run", "Interrupted before")):
                    yield f"{call_id} ran, and its result says that it did not"


def _one_turn_at_a_time(record: Record) -> Problems:
    working = False
    for seen in record:
        match seen.fact:
            case Began() if working:
                yield "two turns run at once"
            case Began() | Ended() | Started():
                working = isinstance(seen.fact, Began)
            case Requested() | Ran() | Asked() if not (working and seen.state.busy):
                yield f"{type(seen.fact).__name__} outside any turn"


def _goal_goes_on_only_if_active(record: Record) -> Problems:
    for seen in record:
        match seen.fact:
            case Began(prompt=UserMessage(author="host")):
                if not seen.state.goal or seen.state.goal_paused:
                    yield "a turn continues a goal that is cleared or paused"


def _settles(record: Record) -> Problems:
    last = record[-1]
    if last.fact != Drained(settled=True) or last.state.busy:
        yield "the session is still busy"
    if last.state.queue or (last.state.goal and not last.state.goal_paused):
        yield "the session is idle, and has work to do"
    shown: set[str] = set()
    for seen in record:
        match seen.fact:
            case Started():
                shown.clear()
            case Shown(event) if type(event) in _SPANS:
                span = _SPANS[type(event)]
                opens = event == BusyChanged(True) or isinstance(event, _OPENERS)
                if opens == (span in shown):
                    yield f"the start and end of a {span} are not shown in pairs"
                shown ^= {span}
            case Exited() | Drained():
                yield from (f"a {span} is never shown to end" for span in sorted(shown))


def _nothing_strays(record: Record) -> Problems:
    return (seen.fact.problem for seen in record if isinstance(seen.fact, Strayed))


_OPENERS = (TurnStarted, PermissionAsked)
_SPANS: dict[type, str] = {
    BusyChanged: "busy period",
    TurnStarted: "turn",
    TurnEnded: "turn",
    PermissionAsked: "question",
    QuestionClosed: "question",
}
_INVARIANTS: dict[str, Callable[[Record], Problems]] = {
    "HistoryValid": _history_valid,
    "LateAnswerGrantsNothing": _late_answers_grant_nothing,
    "RunsAreGranted": _runs_are_granted,
    "RunsAtMostOnce": _runs_at_most_once,
    "SavedFirst": _saved_first,
    "Recoverable": _recoverable,
    "NoPromptRepeated": prompting.repeated,
    "NoPromptLost": prompting.lost,
    "NoPromptReordered": prompting.reordered,
    "QueueWaitsForTheUser": prompting.run_unasked,
    "SteersAtBoundary": prompting.misplaced_steers,
    "SteersAreTaken": prompting.ignored_steers,
    "OneTurnAtATime": _one_turn_at_a_time,
    "GoalOnlyIfActive": _goal_goes_on_only_if_active,
    "NoStrayException": _nothing_strays,
    "Settles": _settles,
}
