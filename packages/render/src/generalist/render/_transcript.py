"""A conversation as blocks, from its stored messages or from its events."""

from collections.abc import Sequence
from dataclasses import replace

from generalist import core
from generalist.core import AssistantMessage, Message, Notice, ToolResult, TurnSummary, UserMessage
from generalist.render._blocks import (
    MarkdownBlock,
    NoticeBlock,
    PromptBlock,
    ReasoningBlock,
    TableBlock,
    TextBlock,
)
from generalist.render._calls.block import CallBlock
from generalist.render._lines import Block
from generalist.render._turn_block import TurnBlock

_ENDED_BY_DENIAL = "A call was denied, so the turn has ended."


def transcript(
    messages: Sequence[Message], *, reasoning: bool = False, summaries: Sequence[TurnSummary] = ()
) -> list[Block]:
    """The blocks for these messages, none of them laid out. Each call is joined to its result."""
    blocks: list[Block] = []
    waiting: dict[str, CallBlock] = {}
    closing = {summary.after: summary for summary in summaries}
    for count, message in enumerate(messages, 1):
        match message:
            case UserMessage() if message.author == "user" or message.label or message.attachments:
                blocks.append(_prompt(message))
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
        if count in closing:
            blocks.append(TurnBlock(closing[count]))
    return blocks


def last_messages(
    messages: Sequence[Message], summaries: Sequence[TurnSummary], count: int
) -> tuple[Sequence[Message], list[TurnSummary]]:
    """At most `count` messages, and their summaries, counted from the first of them."""
    skipped = max(len(messages) - count, 0)
    later = (summary for summary in summaries if summary.after > skipped)
    return messages[skipped:], [replace(each, after=each.after - skipped) for each in later]


def event_block(event: core.Event) -> Block | None:
    """The block for an event that is whole in itself. Deltas and tool events have none.

    Show that of a `ReplyDiscarded` only if some of the reply was shown.
    """
    match event:
        case core.PromptCommitted(message):
            return _prompt(message)
        case core.CommandStarted(text):
            return PromptBlock(UserMessage(text))
        case core.TableShown():
            return TableBlock(event)
        case core.TextShown():
            return TextBlock(event)
        case core.TurnSummarised(summary):
            return TurnBlock(summary)
    notice = _notice(event)
    return NoticeBlock(notice) if notice else None


def _notice(event: core.Event) -> Notice | None:
    match event:
        case core.ReplyDiscarded(is_call=True):
            return Notice("The reply above is a call, written as text. It is read as follows.")
        case core.ReplyDiscarded(reason):
            text = f"The reply above is uncommitted, so the model will not see it ({reason})."
            return Notice(text, "warning")
        case core.Retrying(error, attempt, attempts, delay):
            return Notice(f"Retry {attempt} of {attempts} in {delay:.1f}s: {error}", "warning")
        case core.CompactionEnded(before, after) if after != before:
            return Notice(f"Compacted from about {before:,} tokens to {after:,}.")
        case core.TurnEnded("denied", _, reason) if reason in ("", _ENDED_BY_DENIAL):
            return None  # The call has said so.
        case core.TurnEnded(outcome, _, reason) if reason or outcome != "done":
            text = reason or f"{outcome.replace('_', ' ').capitalize()}."
            return Notice(text, "error" if outcome == "failed" else "warning")
    return event if isinstance(event, Notice) else None


def _prompt(message: UserMessage) -> PromptBlock:
    """A `!command` is named above its output, so it need not be shown as a prompt too."""
    if any(message.text == f"!{attached.name}" for attached in message.attachments):
        message = replace(message, text="")
    return PromptBlock(message)
