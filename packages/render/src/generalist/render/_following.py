"""Following a running session: what both front ends do with its events before they draw them."""

import asyncio
import gc
import math
import time
from collections.abc import Callable

from generalist import core
from generalist.core import Event, NumberedEvent, SessionState, Status
from generalist.core._internal import Attachable, one_line
from generalist.render._blocks import MarkdownBlock
from generalist.render._calls.block import CallBlock
from generalist.render._calls.words import format_minutes
from generalist.render._lines import DARK

_LONGEST_NAME = 30


class EventFeed:
    """Attaches a front end to a session, which may be new or in the middle of a turn.

    The `connection` can be used at once. Events are kept until the front end has a screen and
    calls `begin`, and they start with those that draw the snapshot, so nothing is missed.
    """

    def __init__(self, session: Attachable) -> None:
        self.connection = session.attach(self._receive)
        self._start_session = session.start
        state = self.connection.state
        # A session that has not started will announce all of this itself.
        self._kept = list(state.as_events()) if state.started else []
        self._draw: Callable[[Event], None] | None = None

    def begin(self, draw: Callable[[Event], None], *, attended: bool = True) -> None:
        """Give `draw` each event from the snapshot on, and start the session if nobody has."""
        while self._kept:
            draw(self._kept.pop(0))
        self._draw = draw
        self._start_session(attended=attended)

    def _receive(self, numbered: NumberedEvent) -> None:
        if self._draw:
            self._draw(numbered.event)
        else:
            self._kept.append(numbered.event)


async def warm_up() -> None:
    """Head off the two long pauses of a first answer: making a lexer, and a full collection."""
    await asyncio.to_thread(MarkdownBlock("```python\npass\n```").lines, 80, DARK)
    gc.freeze()


class Activity:
    """What the agent is doing and for how long, in the words of the status line.

    The session's state says what. `feed` this each event, for the countdown to a retry.
    """

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._retry_at = 0.0

    def feed(self, event: Event) -> None:
        if isinstance(event, core.Retrying):
            self._retry_at = time.monotonic() + event.delay

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._state.busy_since

    @property
    def clock(self) -> str:
        return format_minutes(self.seconds)

    @property
    def description(self) -> str:
        match self._state.activity_event:
            case core.CallBegun("python"):
                return "Writing Python"
            case core.CallBegun(name):
                return f"Preparing {one_line(name, _LONGEST_NAME)}"
            case core.ToolStarted():
                # The call's own block says what is running.
                return "Working"
            case core.Progress() as progress:
                return str(progress)
            case core.Retrying(_, attempt, attempts):
                seconds = max(math.ceil(self._retry_at - time.monotonic()), 0)
                return f"Retry {attempt} of {attempts} in {seconds}s"
        return self._state.activity.capitalize()


def describe_cost(status: Status) -> str:
    """What the conversation has cost. It says nothing of a model that is free or has no price."""
    if not status.dollars:
        return ""
    return "<$0.01" if status.dollars < 0.005 else f"${status.dollars:,.2f}"


def describe_decisions(status: Status) -> str:
    """How many answers to permission questions are remembered. With none, it says nothing."""
    count = status.remembered_decisions
    if count == 1:
        return "1 remembered decision"
    return f"{count} remembered decisions" if count else ""


CallEvent = core.ToolStarted | core.ToolOutput | core.ToolFinished


class RunningBlocks:
    """Keeps a `CallBlock` for each outermost call that is running, and routes events to it.

    With the session's `state`, a call that began before this terminal attached shows its true time.
    """

    def __init__(self, state: SessionState | None = None) -> None:
        self._state = state
        self.blocks: dict[str, CallBlock] = {}
        """By the id of the call, oldest first."""

    def feed(self, event: CallEvent) -> CallBlock | None:
        """Returns the block that the event made or changed. Once it has a `result`, it is done.

        A call that is denied finishes without having started, so either event can make a block.
        """
        if isinstance(event, core.ToolOutput) or event.parent_id:
            return next((block for block in self.blocks.values() if block.feed(event)), None)
        call = event.call
        block = self.blocks.setdefault(call.id, CallBlock(call))
        block.feed(event)
        if isinstance(event, core.ToolFinished):
            del self.blocks[call.id]
        elif self._state and call.id in self._state.running_calls:
            block.count_from(self._state.running_calls[call.id].started_at)
        return block
