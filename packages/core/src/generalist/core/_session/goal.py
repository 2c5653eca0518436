"""An objective that the agent keeps working at, turn after turn."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Literal

from generalist.core._budget import Budget
from generalist.core._errors import ToolError
from generalist.core._events import Event, EventListener, Notice, UsageReported
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import GoalSet
from generalist.core._loop.toolbox import runs_scripts
from generalist.core._messages import Usage, UserMessage
from generalist.core._protocol.events import StatusChanged
from generalist.core._tools.function import tool
from generalist.core._tools.tool import Tool

CONTINUE = UserMessage(
    "Work on the goal. If it is fully met and checked, call update_goal instead.",
    "host",
    label="Continuing the goal",
)
PAUSED = "The goal is paused. A prompt resumes it, and /goal clear drops it."
WAITS_FOR_USER = UserMessage("Work on the goal stops here, until the user's next prompt.", "host")
_OPENING = "The user has set a goal, in place of any earlier one."
_NOTE = """\
{opening} After each of your answers you will be asked to go on with it. Once the whole goal is \
met, and no sooner, {how_to_end}

<goal>
{objective}
</goal>"""
_BY_CALL = 'call update_goal with the status "complete".'
_BY_SCRIPT = 'call update_goal by running a script of just this line: update_goal("complete")'
_OVER = "The goal that the user had set no longer holds. Do no more work on it unless asked."


class Goal:
    """The objective that the scheduler keeps starting turns for, until the model calls it complete.

    The objective is stored in the conversation. Whether it is paused is not stored: a session
    works that out from the last messages when it opens the conversation.
    """

    def __init__(self, conversation: Callable[[], Conversation], emit: EventListener) -> None:
        self._conversation = conversation
        self._emit = emit
        self._paused = False
        self._turns = 0
        """Those that were taken for the goal since the user last set it or sent a prompt."""
        self._dollars = 0.0
        self._unpriced: list[UsageReported] = []

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def objective(self) -> str:
        return self._conversation().goal

    @property
    def active(self) -> bool:
        return bool(self.objective) and not self.paused

    def note(self, tools: Sequence[Tool]) -> str:
        """What a model with these tools is told of the goal, if there is one."""
        if not self.objective:
            return ""
        how_to_end = _BY_SCRIPT if runs_scripts(tools) else _BY_CALL
        return _NOTE.format(opening=_OPENING, how_to_end=how_to_end, objective=self.objective)

    def tell_model(self, note: str) -> None:
        """Add `note`, or say that the goal is over, unless that was the last word on the goal."""
        conversation = self._conversation()
        note = note or _OVER
        # The note may also be part of a summary.
        told = (
            message.text
            for message in reversed(conversation.view())
            if isinstance(message, UserMessage)
            and message.author == "host"
            and (_OPENING in message.text or message.text == _OVER)
        )
        if note not in next(told, _OVER):
            conversation.add(UserMessage(note, "host"))

    def control(self) -> Tool:
        """The tool for a turn that starts now, which can end this goal and no later one."""
        objective = self.objective

        async def update_goal(status: Literal["complete"]) -> str:
            """Only if the user has set a goal: mark it as complete."""
            if not objective:
                raise ToolError("The user has set no goal. Answer as usual.")
            if self.objective == objective:
                self.set("")
                self._emit(Notice("The goal is complete."))
            return "The goal is marked complete. Tell the user what was achieved."

        return tool(update_goal)

    def set(self, objective: str) -> None:
        if objective != self.objective:
            self._conversation().add(GoalSet(objective))
        self._count_afresh()
        self._paused = False
        self._emit(StatusChanged())

    def open_as(self, *, paused: bool) -> None:
        """Set how the goal of a conversation that was just opened begins, without a notice."""
        self._paused = paused

    def pause(self) -> None:
        if self.active:
            self._paused = True
            self._emit(Notice(PAUSED))
            self._emit(StatusChanged())

    def pause_for_good(self) -> None:
        """Pause between turns, in a way that a restart does not undo."""
        if not self.objective:
            return
        self.pause()
        conversation = self._conversation()
        if WAITS_FOR_USER not in conversation.messages[-1:]:
            conversation.add(WAITS_FOR_USER)

    def observe(self, event: Event) -> None:
        if isinstance(event, UsageReported) and self.objective:
            self._unpriced.append(event)

    def count_turn(self) -> None:
        self._turns += 1

    async def pause_if_spent(
        self, budget: Budget, price: Callable[[str, str, Usage], float | None]
    ) -> None:
        reports = self._unpriced
        self._unpriced = []
        if reports:
            prices = (price(each.provider, each.model, each.usage) or 0 for each in reports)
            dollars = await asyncio.to_thread(lambda: sum(prices))
            self._dollars += dollars
        if not self.active:
            return
        if self._dollars >= budget.goal_dollars:
            spent = f"cost an estimated ${self._dollars:.2f} ([agent] max_goal_cost)"
        elif self._turns >= budget.goal_turns:
            spent = f"taken {self._turns:,} turns ([agent] max_goal_turns)"
        else:
            return
        self._emit(Notice(f"The goal has {spent}.", "warning"))
        self.pause_for_good()

    def _count_afresh(self) -> None:
        self._turns = 0
        self._dollars = 0.0
        self._unpriced = []

    def resume(self) -> None:
        self._count_afresh()
        if self.paused:
            self._paused = False
            self._emit(StatusChanged())
