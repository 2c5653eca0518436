"""The last look at messages before they are stored or sent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from generalist.core._messages import Message, ToolCall, ToolResult, UserMessage
from generalist.core._text.secrets import Redactor

_DEEPEST_SHOWN = 50


def masked_prompt(message: UserMessage, redactor: Redactor) -> UserMessage:
    """The same object, unless it holds a secret."""
    attachments = tuple(
        replace(each, name=redactor.mask(each.name), text=redactor.mask(each.text))
        for each in message.attachments
    )
    masked = replace(message, text=redactor.mask(message.text), attachments=attachments)
    return message if masked == message else masked


def masked_call(call: ToolCall, redactor: Redactor) -> ToolCall:
    """The call as it may be shown."""
    return replace(call, arguments=_masked_json(call.arguments, redactor))


def _masked_json(value: Any, redactor: Redactor, depth: int = 0) -> Any:
    if depth > _DEEPEST_SHOWN:
        return "..."
    if isinstance(value, dict):
        return {key: _masked_json(item, redactor, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked_json(item, redactor, depth + 1) for item in value]
    return redactor.mask(value) if isinstance(value, str) else value


class MaskedView:
    """Masks each message when it is first sent, since a stored one may predate its secret.

    It stays that way, so that each request still extends the last. What the model itself wrote is
    left alone: it is no news to the model, and may be signed.
    """

    def __init__(self) -> None:
        self._sent: list[tuple[Message, Message]] = []

    def of(self, view: Sequence[Message], redactor: Redactor) -> tuple[Message, ...]:
        same = 0
        for message, (original, _) in zip(view, self._sent, strict=False):
            if message is not original:
                break
            same += 1
        self._sent[same:] = [(message, _masked(message, redactor)) for message in view[same:]]
        return tuple(masked for _, masked in self._sent)


def _masked(message: Message, redactor: Redactor) -> Message:
    if isinstance(message, UserMessage):
        return masked_prompt(message, redactor)
    if isinstance(message, ToolResult):
        text = redactor.mask(message.text)
        return message if text == message.text else replace(message, text=text)
    return message
