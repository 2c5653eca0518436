"""Adding a turn's messages to the conversation, and then telling of them."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from generalist.core._events import (
    EventListener,
    Notice,
    PromptCommitted,
    ReplyCommitted,
    ToolFinished,
)
from generalist.core._gate.gate import Gate
from generalist.core._gate.permissions import digest
from generalist.core._lazy import lazy_regex
from generalist.core._log.conversation import Conversation
from generalist.core._loop.requests import masked_prompt
from generalist.core._messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from generalist.core._text.model_text import well_formed

_WARN_AT = 3
_STOP_AT = 5
# A call that takes this long is usually waiting for something, such as a quiet build.
_WAITING_SECONDS = 30
# A traceback numbers its script, so the same failure never has the same text twice.
_SCRIPT_NUMBER = lazy_regex(r"<script \d+>")


class TurnLog:
    """The one way that a turn's prompts, replies and results join the conversation.

    Each is added before any event tells of it. A prompt is first made encodable and is masked, and
    a result gets a warning if the model keeps repeating its call.
    """

    def __init__(self, conversation: Conversation, gate: Gate, emit: EventListener) -> None:
        self._conversation = conversation
        self._gate = gate
        self._emit = emit
        self._call_started = time.monotonic()
        self.repeats = Repeats()
        self.made_progress = False
        """Whether any call of this turn has succeeded."""

    def add_prompts(self, prompts: Sequence[UserMessage]) -> None:
        for prompt in prompts:
            message = masked_prompt(_encodable(prompt), self._gate.redactor())
            self._conversation.add(message)
            self._emit(PromptCommitted(message))

    def add_note(self, note: UserMessage) -> None:
        """Add what an extension has to say, as the host's words and never the user's."""
        self.add_prompts([UserMessage(note.text, "host", note.attachments, note.label)])

    def add_reply(self, reply: AssistantMessage) -> AssistantMessage:
        """Returns the reply as it was stored, in which each call has an id of its own."""
        reply = self._conversation.add_reply(reply)
        self._emit(ReplyCommitted(reply))
        if warning := _warning(reply):
            self._emit(Notice(warning, "warning"))
        return reply

    def start_call(self) -> None:
        """Begin to time a call, since one that waits for long is not counted as being stuck."""
        self._call_started = time.monotonic()

    def add_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """Returns the result as it was stored. The caller emits its `ToolFinished`."""
        seconds = time.monotonic() - self._call_started
        warning = self.repeats.count(call, result, seconds)
        if warning and result.outcome in ("ok", "error"):
            result = replace(result, note=f"{result.note}\n{warning}".lstrip())
        self._conversation.add(result)
        if result.outcome == "ok":
            self.made_progress = True
        return result

    def skip_open_calls(self, reason: str) -> None:
        """Give each call that still lacks a result an "interrupted" one."""
        for call in self._conversation.open_calls:
            result = self.add_result(call, ToolResult(call.id, reason, "interrupted"))
            self._emit(ToolFinished(call, result))


class Repeats:
    """Counts the calls of one turn. Two are the same if their arguments and results both are."""

    def __init__(self) -> None:
        self._in_turn: Counter[int] = Counter()
        self._since_news: Counter[int] = Counter()

    @property
    def has_warned(self) -> bool:
        return max(self._in_turn.values(), default=0) >= _WARN_AT

    @property
    def is_stuck(self) -> bool:
        """Whether one call has come up so often, with nothing new between, that it must end."""
        return max(self._since_news.values(), default=0) >= _STOP_AT

    def count(self, call: ToolCall, result: ToolResult, seconds: float) -> str:
        """Take in a finished call, and return any warning for the model."""
        text = _SCRIPT_NUMBER.sub("", result.text)
        key = hash((call.name, digest(call.arguments), text, result.images))
        if key not in self._in_turn or seconds >= _WAITING_SECONDS:
            self._since_news.clear()
        self._in_turn[key] += 1
        self._since_news[key] += 1
        if self._in_turn[key] < _WARN_AT:
            return ""
        return (
            f"[You have made this same call {self._in_turn[key]} times, with the same result. "
            "Do something different, or answer the user. More repeats will end the turn.]"
        )


def _encodable(prompt: UserMessage) -> UserMessage:
    attachments = tuple(replace(each, text=well_formed(each.text)) for each in prompt.attachments)
    return replace(prompt, text=well_formed(prompt.text), attachments=attachments)


def _warning(reply: AssistantMessage) -> str:
    if reply.stop == "other":
        return f"The model stopped for an unfamiliar reason: {reply.stop_detail}"
    if reply.stop == "length":
        return "The reply was cut off at the output limit."
    return ""
