"""The invariants that follow each prompt from the keyboard into the conversation."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from generalist.conformance._runtime.record import (
    Appended,
    Began,
    Crashed,
    Deleted,
    Drained,
    Emitted,
    Ended,
    Exited,
    Interrupted,
    QueueResumed,
    Record,
    Requested,
    Shown,
    Started,
    State,
    Submitted,
)
from generalist.core import (
    AssistantMessage,
    DraftRestored,
    Notice,
    PromptCommitted,
    QueueChanged,
    QueueItem,
    ToolFinished,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import Entry, Unqueued

_NOT_SAVED = "What follows is not saved yet"
_SAVED = "Everything has now been saved"


def repeated(record: Record) -> Iterator[str]:
    """A prompt enters once, and not after it was deleted or handed back."""
    spent: set[str] = set()
    for seen in record:
        match seen.fact:
            case Started(_, entries):
                spent = _delivered(entries)
            case Deleted(QueueItem(text=text)) | Shown(DraftRestored(text)):
                spent.add(text)
            case Appended(UserMessage(text, "user")):
                if text in spent:
                    yield f"{text!r} entered, and had already entered or been withdrawn"
                spent.add(text)


def lost(record: Record) -> Iterator[str]:
    """Only a crash or a failed exit may lose a prompt, and only one not yet shown as saved."""
    owed = set[str]()
    acknowledged = set[str]()
    delivered = set[str]()
    for seen, shown_as_saved in zip(record, acknowledgements(record), strict=True):
        acknowledged.update(shown_as_saved)
        match seen.fact:
            case Submitted(line) if not line.startswith("/"):
                owed.add(line)
            case Deleted(QueueItem(text=text)) | Shown(DraftRestored(text)):
                owed.discard(text)
            case Appended(UserMessage(text, "user")):
                delivered.add(text)
            case Exited(saved=True):
                acknowledged |= owed
            case Started(_, entries):
                delivered = _delivered(entries)
                kept = delivered | _waiting(seen.state)
                if missing := (owed & acknowledged) - kept:
                    missing -= _being_handed_back(record)
                yield from (f"{text!r} did not survive" for text in sorted(missing))
                owed = kept
            case Drained():
                yield from (f"{text!r} never entered" for text in sorted(owed - delivered))


def acknowledgements(record: Record) -> Iterator[list[str]]:
    """For each observation, the prompts that it shows as saved."""
    warned = False
    for seen in record:
        texts = []
        match seen.fact:
            case Started():
                warned = False
            case Shown(Notice(text)) if text.startswith((_NOT_SAVED, _SAVED)):
                warned = text.startswith(_NOT_SAVED)
            case Shown(PromptCommitted(message)):
                texts = [message.text]
            case Shown(QueueChanged(items)):
                texts = [item.text for item in items]
        yield [] if warned else texts


def _being_handed_back(record: Record) -> set[str]:
    """An interrupt returns a prompt whose files are being read. A draft dies with its process."""
    texts: dict[int, str] = {}
    returned = set[str]()
    interrupted = False
    for seen in record:
        match seen.fact:
            case Interrupted() | Started():
                interrupted = isinstance(seen.fact, Interrupted)
            case Appended(QueueItem(number, text)):
                texts[number] = text
            case Appended(Unqueued(number)) if interrupted and "@" in texts[number]:
                returned.add(texts[number])
    return returned


def reordered(record: Record) -> Iterator[str]:
    """Prompts enter as typed, but any may pass a paused one, and a steer may pass a follow-up."""
    paused = {item.text for seen in record for item in seen.state.paused}
    typed: list[str] = []
    entered: list[str] = []
    steers = set[str]()
    immediate = set[str]()
    acknowledged = set[str]()
    for seen, shown_as_saved in zip(record, acknowledgements(record), strict=True):
        acknowledged.update(shown_as_saved)
        match seen.fact:
            case Submitted(line):
                typed.append(line)
                immediate |= set() if seen.state.busy else {line}
            case Crashed():
                immediate &= acknowledged  # or else its place may not have been saved with it
            case Started(_, entries):
                entered = [text for text in entered if text in _delivered(entries)]
            case Appended(QueueItem(_, text, "steer")) if text not in immediate:
                steers.add(text)
            case Appended(UserMessage(text, "user")):
                may_be_passed = text not in steers and text not in immediate
                for other in entered:
                    passed = typed.index(other) > typed.index(text)
                    if passed and text not in paused and not (other in steers and may_be_passed):
                        yield f"{other!r} entered before {text!r}"
                entered.append(text)


def run_unasked(record: Record) -> Iterator[str]:
    """What was behind unfinished work waits until the user resumes it."""
    waiting: set[str] = set()
    for seen in record:
        match seen.fact:
            case Started():
                waiting = _waiting(seen.state)
            case Interrupted() if seen.state.busy:
                waiting |= _waiting(seen.state)
            case Emitted(TurnEnded(outcome)) if outcome not in ("done", "interrupted"):
                waiting |= _waiting(seen.state)
            case QueueResumed():
                waiting.clear()
            case Appended(UserMessage(text, "user")) if text in waiting:
                yield f"{text!r} entered, though the work ahead of it did not finish"


def misplaced_steers(record: Record) -> Iterator[str]:
    """A prompt enters only to begin a turn, or as a steer between two rounds."""
    follow_ups = set[str]()
    opening = None
    between_rounds = False
    unanswered = set[str]()
    for before, seen in pairwise(record):
        match seen.fact:
            case Submitted(line, follow_up=True):
                follow_ups.add(line)
            case Began("turn", prompt):
                opening = prompt
                between_rounds = True
                unanswered = set()
            case Requested() | Ended() | Started():
                between_rounds = False
            case Appended(AssistantMessage() as reply):
                between_rounds = True
                unanswered = {call.id for call in reply.calls}
            case Emitted(ToolFinished(call)):
                unanswered.discard(call.id)
            case Appended(UserMessage(text, "user") as message) if message != opening:
                if text in follow_ups or text not in _steers(before.state):
                    yield f"the follow-up {text!r} entered a running turn"
                elif unanswered or not between_rounds:
                    yield f"{text!r} entered in the middle of a round"


def ignored_steers(record: Record) -> Iterator[str]:
    """No turn is done while a steer waits that came before its last reply."""
    due: set[str] = set()
    for seen in record:
        match seen.fact:
            case Appended(AssistantMessage()):
                due = _steers(seen.state)
            case Emitted(TurnEnded("done")):
                overdue = sorted(due & _steers(seen.state))
                yield from (f"the turn passed over {text!r}" for text in overdue)


def _steers(state: State) -> set[str]:
    return {item.text for item in state.queue if item.mode == "steer" and item not in state.paused}


def _delivered(entries: Iterable[Entry]) -> set[str]:
    return {e.text for e in entries if isinstance(e, UserMessage) and e.author == "user"}


def _waiting(state: State) -> set[str]:
    return {item.text for item in state.queue if not item.text.startswith("/")}
