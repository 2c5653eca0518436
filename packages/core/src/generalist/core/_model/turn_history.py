"""What a conversation's messages say about its latest turn."""

from collections.abc import Sequence

from generalist.core._messages import Message, ToolResult, UserMessage
from generalist.core._text.model_text import clip

_LONGEST_REPEATED_TASK = 400


def is_prompt(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.author == "user"


def latest_turn(history: Sequence[Message]) -> Sequence[Message]:
    """The messages from the user's latest prompt on."""
    for index in reversed(range(len(history))):
        if is_prompt(history[index]):
            return history[index:]
    return history


def latest_prompt(history: Sequence[Message]) -> str:
    turn = latest_turn(history)
    return turn[0].text if turn else ""


def has_results(messages: Sequence[Message]) -> bool:
    """Whether any call among them succeeded."""
    return any(isinstance(each, ToolResult) and each.outcome == "ok" for each in messages)


def as_repeated_task(prompt: str) -> str:
    """A prompt, short enough to say again to a small model that may have lost sight of it."""
    return clip(prompt, _LONGEST_REPEATED_TASK)
