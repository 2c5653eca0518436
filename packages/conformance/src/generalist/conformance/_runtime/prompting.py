"""The invariants that follow each prompt from the keyboard into the conversation."""

from collections.abc import Iterable, Iterator

from generalist.conformance._runtime.record import (
    Appended,
    Began,
    Deleted,
    Drained,
    Emitted,
    Ended,
    Exited,
    Interrupted,
    Opened,
    Record,
    Requested,
    Shown,
    State,
    Submitted,
)
from generalist.core import (
    AssistantMessage,
    DraftRestored,
    Entry,
    Notice,
    PromptCommitted,
    QueueChanged,
    QueueItem,
    ToolFinished,
    TurnEnded,
    Unqueued,
    UserMessage,
)


def repeated(record: Record) -> Iterator[str]:
    """A prompt enters once, and not after it was deleted or handed back."""
    spent: set[str] = set()
    for seen in record:
        match seen.fact:
            case Opened(_, entries):
                spent = _delivered(entries)
            case Deleted(QueueItem(text=text)) | Shown(DraftRestored(text)):
                spent.add(text)
            case Appended(UserMessage(text, "user")):
                if text in spent:
                    yield f"{text!r} entered, and had already entered or been withdrawn"
                spent.add(text)


def lost(record: Record) -> Iterator[str]:
    """Only a crash or a failed exit may lose a prompt, and only one not yet shown as saved."""
    owed, acknowledged, delivered = set[str](), set[str](), set[str]()
    unsaved = False
    for seen in record:
        match seen.fact:
            case Submitted(line) if not line.startswith("/"):
                owed.add(line)
            case Deleted(QueueItem(text=text)) | Shown(DraftRestored(text)):
                owed.discard(text)
            case Appended(UserMessage(text, "user")):
                delivered.add(text)
            case Shown(Notice(text)) if text.startswith(("What follows is not", "Everything has")):
                unsaved = text.startswith("What")
            case Shown(PromptCommitted(message)) if not unsaved:
                acknowledged.add(message.text)
            case Shown(QueueChanged(items)) if not unsaved:
                acknowledged.update(item.text for item in items)
            case Exited(saved=True):
                acknowledged |= owed
            case Opened(_, entries):
                delivered, unsaved = _delivered(entries), False
                kept = delivered | _waiting(seen.state)
                missing = (owed & acknowledged) - kept - _being_handed_back(record)
                yield from (f"{text!r} did not survive" for text in sorted(missing))
                owed = kept
            case Drained():
                yield from (f"{text!r} never entered" for text in sorted(owed - delivered))


def _being_handed_back(record: Record) -> set[str]:
    """An interrupt returns a prompt whose files are being read. A draft dies with its process."""
    texts: dict[int, str] = {}
    returned, interrupted = set[str](), False
    for seen in record:
        match seen.fact:
            case Interrupted() | Opened():
                interrupted = isinstance(seen.fact, Interrupted)
            case Appended(QueueItem(number, text)):
                texts[number] = text
            case Appended(Unqueued(number)) if interrupted and "@" in texts[number]:
                returned.add(texts[number])
    return returned


def reordered(record: Record) -> Iterator[str]:
    """Prompts enter as they were typed, except that a steer may pass a follow-up."""
    typed: list[str] = []
    entered: list[str] = []
    steers: set[str] = set()
    for seen in record:
        match seen.fact:
            case Submitted(line):
                typed.append(line)
            case Opened(_, entries):
                entered = [text for text in entered if text in _delivered(entries)]
            case Appended(QueueItem(_, text, "steer")):
                steers.add(text)
            case Appended(UserMessage(text, "user")):
                for early in entered:
                    may_pass = early in steers and text not in steers
                    if typed.index(early) > typed.index(text) and not may_pass:
                        yield f"{early!r} entered before {text!r}"
                entered.append(text)


def misplaced_steers(record: Record) -> Iterator[str]:
    """A prompt begins a turn, or is a steer between rounds. No turn is done while one waits."""
    follow_ups, steers, overdue = set[str](), set[str](), set[str]()
    opening, between_rounds, unanswered = None, False, set[str]()
    for seen in record:
        match seen.fact:
            case Submitted(line, follow_up=True):
                follow_ups.add(line)
            case Began("turn", prompt):
                opening, between_rounds, unanswered = prompt, True, set()
            case Requested() | Ended() | Opened():
                between_rounds = False
            case Appended(AssistantMessage() as reply):
                unanswered, overdue = {call.id for call in reply.calls}, steers
                between_rounds = True
            case Emitted(ToolFinished(call)):
                unanswered.discard(call.id)
            case Appended(UserMessage(text, "user") as message) if message is not opening:
                if text in follow_ups or text not in steers:
                    yield f"the follow-up {text!r} entered a running turn"
                if unanswered or not between_rounds:
                    yield f"{text!r} entered in the middle of a round"
            case Emitted(TurnEnded("done")):
                yield from (f"the turn passed over {text!r}" for text in sorted(overdue & steers))
        steers = {item.text for item in seen.state.queue if item.mode == "steer"}


def _delivered(entries: Iterable[Entry]) -> set[str]:
    return {e.text for e in entries if isinstance(e, UserMessage) and e.author == "user"}


def _waiting(state: State) -> set[str]:
    return {item.text for item in state.queue if not item.text.startswith("/")}
