"""A whole conversation as a document. It never holds reasoning or a control character."""

from collections.abc import Iterator
from typing import Literal

from generalist.core._log.conversation import Conversation
from generalist.core._messages import AssistantMessage, Message, ToolResult, UserMessage
from generalist.core._text.display import sanitise
from generalist.core._text.model_text import in_fence
from generalist.core._tools.preview import Preview


def as_document(
    conversation: Conversation, format: Literal["markdown", "plain"], *, with_tools: bool
) -> str:
    """Without `with_tools`, calls are only named, and results and attachments are left out."""
    heading = "## {}" if format == "markdown" else "{}:"
    parts = [heading.format("Goal"), conversation.goal] if conversation.goal else []
    speaker = ""
    for message in conversation.messages:
        said = [part for part in _parts(message, with_tools) if part.strip()]
        is_users = isinstance(message, UserMessage) and message.author == "user"
        now = "User" if is_users else "Assistant"
        if said and now != speaker:
            speaker = now
            parts.append(heading.format(speaker))
        parts += said
    return sanitise("".join(f"{part.rstrip()}\n\n" for part in parts)).removesuffix("\n")


def _parts(message: Message, with_tools: bool) -> Iterator[str]:
    if isinstance(message, AssistantMessage):
        yield message.text
        for call in message.calls:
            preview = Preview.of(call)
            yield f"[{call.name}] {preview.details if with_tools else ''}"
            if with_tools:
                yield in_fence(preview.body, preview.kind)
    elif isinstance(message, ToolResult):
        if with_tools:
            yield "Result:" if message.outcome == "ok" else f"Result ({message.outcome}):"
            yield in_fence(message.text.rstrip(), "text")
            yield from map(str, message.images)
    elif message.author == "host":
        if message.label:
            yield f"[{message.label}]"
    else:
        yield message.text
        yield from map(str, message.images)
        if with_tools:
            for attachment in message.attachments:
                yield f"[{attachment.kind}: {attachment.name}]"
                yield in_fence(attachment.text.rstrip(), "text")
