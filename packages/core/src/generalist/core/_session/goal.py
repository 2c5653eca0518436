"""An objective that the agent keeps working at, turn after turn."""

from collections.abc import Callable
from typing import Literal

from generalist.core._events import EventListener, Notice
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import GoalSet
from generalist.core._messages import UserMessage
from generalist.core._protocol.events import StatusChanged
from generalist.core._tools.function import tool
from generalist.core._tools.tool import Tool

CONTINUE = UserMessage(
    "Work on the goal. If it is fully met and checked, call update_goal instead.",
    "host",
    label="Continuing the goal",
)
PAUSED = "The goal is paused. A prompt resumes it, and /goal clear drops it."
_INSTRUCTIONS = """\
The user has set a goal. After each of your answers you will be asked to go on with it, until you \
call update_goal with the status "complete". Call that directly, not from a script, and only once \
the whole goal is met. The goal:

{objective}"""


class Goal:
    """The objective that the scheduler keeps starting turns for, until the model calls it complete.

    The objective is stored in the conversation. Whether it is paused is not stored: a session
    works that out when it opens the conversation.
    """

    def __init__(self, conversation: Callable[[], Conversation], emit: EventListener) -> None:
        self._conversation = conversation
        self._emit = emit
        self._paused = False

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def objective(self) -> str:
        return self._conversation().goal

    @property
    def active(self) -> bool:
        return bool(self.objective) and not self.paused

    @property
    def instructions(self) -> str:
        return _INSTRUCTIONS.format(objective=self.objective) if self.objective else ""

    def tools(self) -> tuple[Tool, ...]:
        """The tool for a turn that starts now, which can end this goal and no later one."""
        objective = self.objective

        async def update_goal(status: Literal["complete"]) -> str:
            """Mark the user's goal as complete, which stops the automatic continuation."""
            if self.objective == objective:
                self.set("")
                self._emit(Notice("The goal is complete."))
            return "The goal is marked complete. Tell the user what was achieved."

        return (tool(update_goal),) if objective else ()

    def set(self, objective: str) -> None:
        if objective != self.objective:
            self._conversation().add(GoalSet(objective))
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

    def resume(self) -> None:
        if self.paused:
            self._paused = False
            self._emit(StatusChanged())
