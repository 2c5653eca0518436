"""Sending reasoning back in the place where it came."""

import re
from dataclasses import dataclass

from generalist.core import AssistantMessage, Reasoning, ToolCall
from generalist.core._internal import JsonObject
from generalist.providers._vendors import Dialect

REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
THINK_TAGS = "think_tags"
"""Reasoning that came at the start of `content`, between `<think>` and `</think>`."""
THINKING_CHUNKS = "thinking_chunks"
"""Reasoning that came as parts of a `content` list, as Mistral sends it."""
_REFUSAL = re.compile(
    r"unsupported|not supported|unknown|unrecognized|unexpected|not (permitted|allowed)"
    r"|extra_forbidden|remove the",
    re.IGNORECASE,
)
_DEMAND = re.compile(r"reasoning_content.{0,40}(must be passed back|is missing)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Origin:
    """Labels the opaque fields of a reply, so that they go back only to whoever wrote them."""

    server: str
    """The label for a call's extra content, which any model on that server accepts."""
    model: str
    """The label for reasoning, which only the same model can read."""

    def extra_content(self, call: ToolCall) -> object:
        opaque = call.opaque or {}
        return opaque.get("extra_content") if opaque.get("origin") == self.server else None

    def opaque(self, block: Reasoning) -> JsonObject:
        # Older journals have no label. That is safe, as a switch of model drops all reasoning.
        opaque = block.opaque or {}
        return opaque if opaque.get("origin", self.model) == self.model else {}


class ReasoningEcho:
    """Writes the text and reasoning of earlier replies for one model on one server.

    A reply records where its reasoning came under `echo`, in the block's opaque part.
    """

    def __init__(self, dialect: Dialect, origin: Origin) -> None:
        self._origin = origin
        self._sent: set[str] = set()
        # What goes in `reasoning_content` when a message has none, if the server demands it.
        self._placeholder = dialect.empty_reasoning if dialect.reasoning == "always" else None
        self.refused = {"reasoning_content"} if dialect.reasoning == "never" else set()
        """The places in which this server does not take reasoning."""

    def fields(self, message: AssistantMessage) -> JsonObject:
        """The `content` of an assistant message, and any fields that hold its reasoning."""
        text = message.text if message.text.strip() else ""
        fields: JsonObject = {"content": text or None}
        if self._placeholder is not None:
            fields["reasoning_content"] = self._placeholder
        for block in message.content:
            if not isinstance(block, Reasoning):
                continue
            opaque = self._origin.opaque(block)
            place = opaque.get("echo")
            if isinstance(place, str) and place not in self.refused:
                self._sent.add(place)
                fields |= _in_place(place, block.text, text)
            for key in ("reasoning_details", "extra_content"):
                if opaque.get(key):
                    fields[key] = opaque[key]
        return fields

    def learn_from(self, error_text: str) -> bool:
        """Follow a server's error about reasoning. Returns whether anything has changed."""
        if self._placeholder is None and _DEMAND.search(error_text):
            # This is DeepSeek or Kimi behind a gateway, and Kimi takes no empty string.
            self._placeholder = " "
            return True
        if not _REFUSAL.search(error_text):
            return False
        for place in sorted(self._sent - self.refused):
            name = "thinking" if place == THINKING_CHUNKS else place
            if re.search(rf"\b{re.escape(name)}\b(?![ .]effort)", error_text):
                self.refused.add(place)
                return True
        return False


def _in_place(place: str, thought: str, text: str) -> JsonObject:
    if place == THINK_TAGS:
        return {"content": f"<think>\n{thought.strip()}\n</think>\n\n{text}"}
    if place == THINKING_CHUNKS:
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        return {"content": [thinking, {"type": "text", "text": text}] if text else [thinking]}
    return {place: thought} if place in REASONING_FIELDS else {}
