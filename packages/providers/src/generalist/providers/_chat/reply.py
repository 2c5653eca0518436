"""Replies in the Chat Completions format, streamed or whole."""

import json
import re
from collections.abc import Collection

from generalist.core import (
    AssistantMessage,
    Block,
    Reasoning,
    ReasoningDelta,
    Request,
    Text,
    TextDelta,
    Usage,
)
from generalist.core._internal import JsonObject, ThinkSplitter
from generalist.providers._chat.fragments import CallAccumulator, ReasoningDetails
from generalist.providers._chat.reasoning import (
    REASONING_FIELDS,
    THINK_TAGS,
    THINKING_CHUNKS,
    Origin,
)
from generalist.providers._chat.usage import read_usage
from generalist.providers._wire.endings import raise_if_failed, read_stop, truer_reason
from generalist.providers._wire.fields import field, find, find_text, objects
from generalist.providers._wire.reading import Piece, ReportedError
from generalist.providers._wire.tracker import ReplyTracker, join

_CLOSING_LINE = re.compile(r"^</think>[ \t]*(?:[\r\n]+|\Z)", re.MULTILINE)
_TEXT_FIELDS = ("content", *REASONING_FIELDS)
_NO_ROOM = {"code": "context_length_exceeded", "message": "the prompt left no room for a reply"}


class ChatReader:
    """The `ReplyReader` for Chat Completions. It accepts every vendor's variations."""

    event_names = ("message",)

    def __init__(self, request: Request, origin: Origin, refused: Collection[str]) -> None:
        """`refused` names the places in which the server does not take reasoning back."""
        self._request = request
        self._origin = origin
        self._refused = refused
        self.tracker = ReplyTracker(request)
        self.stop_reason = ""
        self._text: list[str] = []
        self._thoughts: list[str] = []
        self._refusal: list[str] = []
        self._reasoning_field = ""
        self._has_thinking_chunks = False
        self._chunk_signature = ""
        self._think_tags = ThinkSplitter()
        self._details = ReasoningDetails(self.tracker)
        self._calls = CallAccumulator(self.tracker, origin.server)
        self._extra_content: object = None
        self.usage: Usage | None = None

    def is_end(self, data: str, event: object) -> bool:
        return data.strip() == "[DONE]"

    def piece_in(self, event: JsonObject) -> Piece | None:
        delta = event["choices"][0]["delta"]
        # Some servers repeat the role in each delta, and list the fields that they do not use.
        keys = [key for key, value in delta.items() if value and key != "role"]
        return (delta, keys[0]) if len(keys) == 1 and keys[0] in _TEXT_FIELDS else None

    def take(self, event: JsonObject) -> None:
        if not self.stop_reason and (text := _text_alone(event)):
            self._take_content(*self._think_tags.feed(text))
            return
        usage = event.get("usage") or find(event, "x_groq", "usage")
        self.usage = read_usage(usage) or self.usage
        if error := find(event, "x_groq", "error"):
            raise ReportedError(json.dumps({"error": error}))
        for choice in objects(event, "choices")[:1]:
            self.usage = read_usage(usage or choice.get("usage")) or self.usage
            whole = choice.get("delta") is None and choice.get("message") is not None
            self._take_delta(field(choice, "message" if whole else "delta", dict), whole)
            reason = field(choice, "finish_reason", str)
            if error := choice.get("error"):
                raise ReportedError(json.dumps({"error": error}))
            reason = truer_reason(reason, find_text(choice, "native_finish_reason"))
            # Some gateways add a plain "stop" after the reason that says what went wrong.
            self.stop_reason = truer_reason(reason, self.stop_reason) or self.stop_reason
            if whole and not self.stop_reason:
                self.stop_reason = "stop"
            if self.stop_reason:
                self._take_content(*self._think_tags.finish())

    def reply(self) -> AssistantMessage:
        raise_if_failed(self.stop_reason)
        stop, detail = read_stop(self.stop_reason)
        if self._refusal or stop == "refusal":
            return AssistantMessage((), "refusal", self.usage, join(self._refusal) or detail)
        self._take_content(*self._think_tags.finish())
        thought = join(self._thoughts)
        text = join(self._text)
        if not thought:
            thought, text = _split_unopened_thought(text, self._request)
        content: list[Block] = [*self._reasoning(thought)]
        if text:
            content.append(Text(text))
        calls = self._calls.finish()
        content += calls
        # vLLM may report a call that the cap cut short as finished.
        if calls and self.usage and self.usage.output_tokens == self._request.max_tokens:
            stop = "length"
        if stop == "length" and not content and self._had_no_room():
            raise ReportedError(json.dumps({"error": _NO_ROOM}))
        return AssistantMessage(tuple(content), stop, self.usage, detail)

    def _had_no_room(self) -> bool:
        """Whether the prompt left no room for a reply. Some hosts report an overflow only so."""
        wrote_nothing = self.usage is not None and self.usage.output_tokens == 0
        return wrote_nothing and self._request.max_tokens is None

    def _take_delta(self, delta: JsonObject, whole: bool) -> None:
        self._take_reasoning(delta)
        if isinstance(delta.get("content"), list):
            self._take_parts(objects(delta, "content"))
        elif text := field(delta, "content", str):
            self._take_content(*self._think_tags.feed(text))
        if extra := delta.get("extra_content"):
            self.tracker.count(json.dumps(extra))
            self._extra_content = extra
        if refusal := field(delta, "refusal", str):
            self._refusal.append(self.tracker.count(refusal))
        for fragment in objects(delta, "tool_calls"):
            self._calls.take(fragment, whole=whole)
        if legacy := delta.get("function_call"):
            self._calls.take({"function": legacy}, whole=whole)

    def _take_parts(self, parts: list[JsonObject]) -> None:
        """Mistral's content, which is a list while the model reasons."""
        for part in parts:
            thinking = part.get("thinking")
            self._has_thinking_chunks |= bool(thinking)
            if signature := find_text(part, "signature"):
                self._chunk_signature = self.tracker.count(signature)
            pieces = thinking if isinstance(thinking, list) else [{"text": thinking}]
            self._take_content("".join(find_text(piece, "text") for piece in pieces), "")
            if text := find_text(part, "text"):
                self._take_content(*self._think_tags.feed(text))

    def _take_content(self, thought: str, text: str) -> None:
        if thought:
            self._extend(self._thoughts, ReasoningDelta, thought)
        if text:
            self._extend(self._text, TextDelta, text)

    def _take_reasoning(self, delta: JsonObject) -> None:
        thought = ""
        for name in REASONING_FIELDS:
            if thought := find_text(delta, name):
                self._reasoning_field = name
                break
        fragments = objects(delta, "reasoning_details")
        for fragment in fragments:
            self._details.take(fragment)
        if fragments and not self._reasoning_field:
            thought = "".join(find_text(f, "text") or find_text(f, "summary") for f in fragments)
        if thought:
            self._extend(self._thoughts, ReasoningDelta, thought)

    def _extend(self, block: list[str], kind: type[TextDelta | ReasoningDelta], text: str) -> None:
        if not block:
            self.tracker.count_block()
        block.append(self.tracker.show(kind, text))

    def _reasoning(self, thought: str) -> list[Reasoning]:
        opaque: JsonObject = {}
        details = self._details.finish()
        place = self._place_of_reasoning(details)
        if thought.strip() and place and place not in self._refused:
            opaque["echo"] = place
        if details:
            opaque["reasoning_details"] = details
        if self._chunk_signature:
            opaque |= {"echo": THINKING_CHUNKS, "chunk_signature": self._chunk_signature}
        if self._extra_content:
            opaque["extra_content"] = self._extra_content
        if opaque.keys() == {"echo"}:
            opaque["replayed"] = True
        if opaque:
            return [Reasoning(thought, opaque | {"origin": self._origin.model})]
        return [Reasoning(thought)] if thought else []

    def _place_of_reasoning(self, details: list[JsonObject]) -> str:
        """Where the thought must go back, or nothing if the details already hold it."""
        in_details = any(detail.get("text") or detail.get("summary") for detail in details)
        if in_details and self._reasoning_field != "reasoning_content":
            return ""
        if self._reasoning_field:
            return self._reasoning_field
        return THINKING_CHUNKS if self._has_thinking_chunks else THINK_TAGS


def _split_unopened_thought(text: str, request: Request) -> tuple[str, str]:
    """The reasoning and the answer, from a model whose template wrote the `<think>` itself.

    The tag might be quoted instead, so it must be the only one, on a line of its own outside a
    code block, in a conversation that has never mentioned it.
    """
    closing = _CLOSING_LINE.search(text) if text.count("think>") == 1 else None
    if closing is None or text.count("```", 0, closing.start()) % 2:
        return "", text
    if any("think>" in message.text for message in request.messages):
        return "", text
    return text[: closing.start()].strip(), text[closing.end() :]


def _text_alone(event: JsonObject) -> str:
    """The text of an event that has nothing else to tell, as nearly every one does."""
    try:
        choice = event["choices"][0]
        delta = choice["delta"]
        text = delta["content"]
        usual_fields = 2 if "role" in delta else 1
        more = len(delta) > usual_fields or event.get("usage") or choice.get("usage")
        is_alone = not (more or choice.get("finish_reason") or choice.get("error"))
    except (LookupError, TypeError):
        return ""
    return text if is_alone and isinstance(text, str) else ""
