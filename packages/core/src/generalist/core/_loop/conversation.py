"""The log of a conversation, and the view of it that a model gets."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from generalist.core._messages import (
    AssistantMessage,
    Block,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
)

_NO_RESULT = "Interrupted. It is not known whether this call ran; check before repeating it."


@dataclass(frozen=True, slots=True)
class Epoch:
    """From here on, requests have another model, system text or set of tools than before."""

    fingerprint: str
    type: Literal["epoch"] = field(default="epoch", repr=False, kw_only=True)


Entry: TypeAlias = Message | Epoch


class Conversation:
    """An append-only log in which every tool call gets exactly one result."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._messages: list[Message] = []
        self._view: list[Message] = []
        self._open_calls: dict[str, ToolCall] = {}
        self._call_ids: set[str] = set()
        self._fingerprint = ""
        for entry in entries:
            self.add(entry)
        self.settle()

    @property
    def messages(self) -> Sequence[Message]:
        """Every message, whole and in order."""
        return self._messages

    @property
    def open_calls(self) -> tuple[ToolCall, ...]:
        """The calls of the latest reply that have no result yet."""
        return tuple(self._open_calls.values())

    def view(self) -> tuple[Message, ...]:
        """The messages for the next request. Within an epoch, each view extends the last."""
        return tuple(self._view)

    def add(self, entry: Entry) -> None:
        """Append an entry. Anything but a result first closes the open calls as interrupted."""
        if not isinstance(entry, ToolResult):
            self.settle()
        elif self._open_calls.pop(entry.call_id, None) is None:
            raise ValueError(f"No call is waiting for the result {entry.call_id!r}.")
        if isinstance(entry, Epoch):
            self._fingerprint = entry.fingerprint
            self._view = [_without_reasoning(message) for message in self._view]
            return
        if isinstance(entry, AssistantMessage):
            self._open_calls = {call.id: call for call in entry.calls}
            self._call_ids.update(self._open_calls)
        self._messages.append(entry)
        self._view.append(entry)

    def settle(self) -> None:
        """Give each open call an "interrupted" result."""
        for call in self.open_calls:
            self.add(ToolResult(call.id, _NO_RESULT, "interrupted"))

    def enter_epoch(self, fingerprint: str) -> None:
        """Begin a new epoch, unless the current one has this fingerprint."""
        if fingerprint != self._fingerprint:
            self.add(Epoch(fingerprint))

    def add_reply(self, reply: AssistantMessage) -> AssistantMessage:
        """Append a reply, with a new id for each call whose own is missing or already taken."""
        seen = {""}
        content: list[Block] = []
        for block in reply.content:
            if isinstance(block, ToolCall):
                if block.id in seen or block.id in self._call_ids:
                    block = replace(block, id=f"call_{uuid.uuid4().hex[:24]}")
                seen.add(block.id)
            content.append(block)
        reply = replace(reply, content=tuple(content))
        self.add(reply)
        return reply


def _without_reasoning(message: Message) -> Message:
    """A signature covers all that came before it, so none outlives its epoch."""
    if isinstance(message, AssistantMessage):
        kept = tuple(block for block in message.content if not isinstance(block, Reasoning))
        if len(kept) < len(message.content):
            return replace(message, content=kept)
    return message
