"""What is seen of the real runtime while a schedule plays, in the order that it happens."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from generalist.core import Decision, Event, Message, QueueItem, ToolCall, UserMessage
from generalist.core._internal import Entry


@dataclass(frozen=True, slots=True)
class State:
    """Read from the live session and its conversation, except `durable`."""

    queue: tuple[QueueItem, ...]
    paused: tuple[QueueItem, ...]
    view: tuple[Message, ...]
    goal: str
    goal_paused: bool
    busy: bool
    durable: int
    """How many entries the journal's file holds."""


# The user's intents. Each is noted just before the session is told of it.


@dataclass(frozen=True, slots=True)
class Submitted:
    """A slash command, or a prompt whose text is like no other's."""

    line: str
    follow_up: bool = False


@dataclass(frozen=True, slots=True)
class Deleted:
    item: QueueItem


@dataclass(frozen=True, slots=True)
class Answered:
    """The question was shown at some time. It may have closed since."""

    question_id: int
    call_id: str
    decision: Decision | None


@dataclass(frozen=True, slots=True)
class QueueResumed:
    pass


@dataclass(frozen=True, slots=True)
class Interrupted:
    pass


@dataclass(frozen=True, slots=True)
class Exiting:
    pass


# What the runtime does.


@dataclass(frozen=True, slots=True)
class Shown:
    """An event reaches the front end, which may be well after what it tells of.

    The state is not read again for it.
    """

    event: Event


@dataclass(frozen=True, slots=True)
class Emitted:
    """An event leaves the agent, at the moment that it happens."""

    event: Event


@dataclass(frozen=True, slots=True)
class Picked:
    """The session has chosen its next job, which has yet to take its first step."""


@dataclass(frozen=True, slots=True)
class Began:
    """The agent is given a turn or a compaction. A turn with no `prompt` is a retry."""

    work: Literal["turn", "compaction"]
    prompt: UserMessage | None = None


@dataclass(frozen=True, slots=True)
class Ended:
    """The agent has returned from that work, or raised."""

    work: Literal["turn", "compaction"]


@dataclass(frozen=True, slots=True)
class Appended:
    entry: Entry


@dataclass(frozen=True, slots=True)
class Requested:
    messages: tuple[Message, ...]
    for_summary: bool


@dataclass(frozen=True, slots=True)
class Asked:
    """The gate puts a question to the session."""

    call: ToolCall
    parent_id: str | None


@dataclass(frozen=True, slots=True)
class Decided:
    """The gate has the session's answer. `None` means that the question was withdrawn."""

    call: ToolCall
    decision: Decision | None


@dataclass(frozen=True, slots=True)
class Ran:
    """A tool's own code starts. The call that the script `c1` makes is `c1.1`."""

    call_id: str
    tool: str


@dataclass(frozen=True, slots=True)
class Changed:
    """A callback or an intent has left the state other than it was last seen."""


@dataclass(frozen=True, slots=True)
class Strayed:
    """An exception that nothing was meant to raise."""

    problem: str


# What the world does.


@dataclass(frozen=True, slots=True)
class Replied:
    """The provider is told how to end the open request. See `models.REPLIES` and `FAILURES`."""

    kind: str


@dataclass(frozen=True, slots=True)
class Written:
    """A disk job has made `State.durable` grow, or the part of one before a crash has."""


@dataclass(frozen=True, slots=True)
class WriteFailed:
    pass


@dataclass(frozen=True, slots=True)
class Crashed:
    pass


@dataclass(frozen=True, slots=True)
class Exited:
    saved: bool
    """If not, closing raised `StorageError`."""


@dataclass(frozen=True, slots=True)
class Started:
    """A process has a session, and is about to start it."""

    how: Literal["new", "recovered", "continued"]
    entries: tuple[Entry, ...]
    """As the archive read them."""
    repairs: tuple[Entry, ...]
    """Appended while opening, and not noted again as `Appended`."""


@dataclass(frozen=True, slots=True)
class Drained:
    """The schedule is over, and the world has since done all that it was waited on for."""

    settled: bool
    """Whether `Session.settled` has returned."""


Fact: TypeAlias = (
    (Submitted | Deleted | Answered | QueueResumed | Interrupted | Exiting)
    | (Shown | Emitted | Picked | Began | Ended | Appended | Requested | Asked | Decided | Ran)
    | (Changed | Strayed | Replied | Written | WriteFailed | Crashed | Exited | Started | Drained)
)


@dataclass(frozen=True, slots=True)
class Observation:
    fact: Fact
    state: State


Record: TypeAlias = list[Observation]
