"""Adjusting a history to what a server will take: the order of roles, and earlier reasoning.

The chat templates of Mistral and Gemma demand that the user and the assistant take turns. Mistral's
leaves calls and their results out of the count, so a user message cannot follow a result either.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from generalist.core import (
    AssistantMessage,
    Block,
    Image,
    Message,
    Reasoning,
    Request,
    Text,
    ToolResult,
    UserMessage,
)
from generalist.core._internal import lazy_regex
from generalist.providers._wire.encoding import EncodedHistory

_Role: TypeAlias = Literal["user", "assistant", "paused", "tool", "empty"]

_CONTINUE = UserMessage("Continue.")
_AFTER_RESULTS = AssistantMessage((Text("I have the results."),))
_MISTRAL = lazy_regex(r"stral|mixtral", re.IGNORECASE)
_UNCOUNTED_ROLES = lazy_regex(
    r"claude|gpt|gemini|deepseek|kimi|glm|grok|qwen|smollm|granite|llama-?[34]", re.IGNORECASE
)


def is_mistral_model(model: str) -> bool:
    return bool(_MISTRAL.search(model))


def takes_user_after_result(model: str) -> bool:
    """Whether the model's family is known to take a user message right after a tool result.

    Any other name may hide a Mistral, and gets a made-up reply between the two. The known
    families are spared that reply, because a small model could copy it in place of an answer.
    """
    return bool(_UNCOUNTED_ROLES.search(model)) and not is_mistral_model(model)


class AlternatingRoles:
    """Leaves out empty messages, joins the user's, and fills any other gap with a short one.

    Nothing before a reply changes when the history grows, so prompt caches stay valid.

    With `user_may_follow_tool`, nothing is put after a result. With `continues_pauses`, nothing is
    put after a reply that the server paused, because the server carries that one on by itself.
    """

    def __init__(
        self, *, user_may_follow_tool: bool = False, continues_pauses: bool = False
    ) -> None:
        self._user_may_follow_tool = user_may_follow_tool
        self._continues_pauses = continues_pauses
        self._roles = EncodedHistory(self._role)

    def arrange(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        arranged: list[Message] = []
        # The user speaks first, just as after a reply.
        previous: _Role = "assistant"
        for role, message in self._turns(messages):
            if role == "user" and previous == "tool" and not self._user_may_follow_tool:
                arranged.append(_AFTER_RESULTS)
            elif role in ("assistant", "paused") and previous == "assistant":
                arranged.append(_CONTINUE)
            arranged.append(message)
            previous = role
        if previous == "assistant":
            arranged.append(_CONTINUE)
        return tuple(arranged)

    def _turns(self, messages: Sequence[Message]) -> Iterator[tuple[_Role, Message]]:
        """Each message that says something, with each run of the user's as one."""
        run: list[UserMessage] = []
        for role, message in zip(self._roles.encode(messages), messages, strict=True):
            if role == "empty":
                continue
            if isinstance(message, UserMessage):
                run.append(message)
                continue
            if run:
                yield "user", _joined(run)
                run = []
            yield role, message
        if run:
            yield "user", _joined(run)

    def _role(self, message: Message) -> _Role:
        if isinstance(message, ToolResult):
            return "tool"
        if isinstance(message, UserMessage):
            has_content = message.text.strip() or message.attachments or message.images
            return "user" if has_content else "empty"
        if not message.text.strip() and not message.calls:
            return "empty"
        return "paused" if message.stop == "pause" and self._continues_pauses else "assistant"


def images_after_results(messages: Sequence[Message]) -> list[Message]:
    """For servers whose results hold only text: a round's images follow it in a host note."""
    shown: list[Message] = []
    images: list[Image] = []
    for message in messages:
        if isinstance(message, ToolResult):
            images += message.images
        elif images:
            shown.append(_note_with(images))
            images = []
        shown.append(message)
    return [*shown, _note_with(images)] if images else shown


def without_system_role(request: Request) -> Request:
    """For templates that have no system role: its text opens the first user message."""
    return replace(request, system="", messages=(UserMessage(request.system), *request.messages))


def _note_with(images: Sequence[Image]) -> UserMessage:
    names = ", ".join(image.name for image in images)
    text = f"The images in the tool results above: {names}"
    return UserMessage(text, "host", images=tuple(images))


def _joined(run: Sequence[UserMessage]) -> UserMessage:
    if len(run) == 1:
        return run[0]
    text = "\n\n".join(filter(None, (message.model_text for message in run)))
    return UserMessage(text, images=tuple(image for message in run for image in message.images))


class RefusedReasoning:
    """Leaves the reasoning that a server has once refused out of every later request.

    Later reasoning is signed against a history that lacks the refused part, so that part can never
    be put back.
    """

    def __init__(self) -> None:
        self._fingerprints: set[int] = set()

    def add(self, request: Request) -> bool:
        """Refuse all the reasoning in this request. False if it has none."""
        replies = (m for m in request.messages if isinstance(m, AssistantMessage))
        blocks = (block for reply in replies for block in reply.content)
        found = set(filter(None, map(_fingerprint, blocks)))
        self._fingerprints |= found
        return bool(found)

    def removed_from(self, request: Request) -> Request:
        if not self._fingerprints:
            return request
        return replace(request, messages=tuple(map(self._cleared, request.messages)))

    def _cleared(self, message: Message) -> Message:
        if not isinstance(message, AssistantMessage):
            return message
        kept = tuple(
            block for block in message.content if _fingerprint(block) not in self._fingerprints
        )
        return message if len(kept) == len(message.content) else replace(message, content=kept)


def _fingerprint(block: Block) -> int | None:
    """Identifies a reasoning block by its signature, its redacted data or its Responses item."""
    if not isinstance(block, Reasoning) or not block.opaque:
        return None
    proof = [block.opaque.get(key) for key in ("signature", "redacted", "item")]
    return hash(repr(proof)) if any(proof) else None
