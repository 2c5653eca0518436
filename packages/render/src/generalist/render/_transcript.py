"""A stored conversation, as blocks."""

from collections.abc import Sequence

from generalist.core import AssistantMessage, Message, ToolResult, UserMessage
from generalist.render._blocks import MarkdownBlock, PromptBlock, ReasoningBlock
from generalist.render._calls.call import CallBlock
from generalist.render._lines import Block


def transcript(messages: Sequence[Message], *, reasoning: bool = False) -> list[Block]:
    """The blocks for these messages, none of them laid out. Each call is joined to its result."""
    blocks: list[Block] = []
    waiting: dict[str, CallBlock] = {}
    for message in messages:
        match message:
            case UserMessage() if message.author == "user" or message.label or message.attachments:
                blocks.append(PromptBlock(message))
            case AssistantMessage():
                if reasoning and (thought := message.reasoning).strip():
                    blocks.append(ReasoningBlock(thought))
                if (text := message.text).strip():
                    blocks.append(MarkdownBlock(text))
                for call in message.calls:
                    waiting[call.id] = CallBlock(call)
                    blocks.append(waiting[call.id])
            case ToolResult() if message.call_id in waiting:
                waiting.pop(message.call_id).result = message
    return blocks
