"""What a model is told about its surroundings, at four points of a turn."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from generalist.core._loop.model import Model
from generalist.core._messages import Message, ToolCall, UserMessage

Report: TypeAlias = Callable[[], Awaitable[str]]
"""Says what a call did, once it has ended."""


class Adviser:
    """Each method gives something to tell the model. This base class has nothing to say."""

    async def briefing(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        """A note to follow the prompt. The model's window is known, and `view` is what it sees."""
        return None

    async def watch(self, call: ToolCall, model: Model) -> Report | None:
        """A call by the model that may change something is allowed, and is about to run.

        The report goes to the model with the call's result, even if the call fails.
        """
        return None

    async def reminder(self) -> str:
        """The model has answered. Any text sends it back to work, once in a turn at most."""
        return ""

    async def after_compaction(self) -> str:
        """What the model must still know now that older messages are summarised, in a few lines."""
        return ""
