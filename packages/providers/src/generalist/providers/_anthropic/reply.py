"""Replies in the Anthropic Messages format, streamed or whole."""

import json
from collections import defaultdict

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
from generalist.core._internal import JsonObject, one_line
from generalist.providers._wire.cost import reported_cost
from generalist.providers._wire.endings import raise_if_failed, read_stop
from generalist.providers._wire.fields import (
    MalformedReply,
    field,
    find,
    find_count,
    find_text,
    objects,
)
from generalist.providers._wire.reading import Piece
from generalist.providers._wire.tracker import PartialCall, ReplyTracker, join

_KEPT_FIELDS = {
    "text": ("text",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "partial_json"),
}
_SHOWN: dict[str, type[TextDelta | ReasoningDelta]] = {
    "text": TextDelta,
    "thinking": ReasoningDelta,
}
_FIELD_BY_DELTA = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


class _PartialBlock:
    """One content block, from its start event until the reply ends."""

    def __init__(self, start: JsonObject, tracker: ReplyTracker) -> None:
        self._tracker = tracker
        self._type = find_text(start, "type") if find_text(start, "type") in _KEPT_FIELDS else ""
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        tracker.count_block(is_call=self._type == "tool_use")
        self.extend(start)
        if self._type == "tool_use":
            tracker.announce_call(field(start, "name", str))
            # A stream starts with `{}` here, and a whole reply has the arguments themselves.
            if start.get("input") not in (None, {}):
                self._keep("input", json.dumps(start["input"], ensure_ascii=False))

    def extend(self, delta: JsonObject) -> None:
        for key in _KEPT_FIELDS.get(self._type, ()):
            if piece := field(delta, key, str):
                self._keep(key, piece)

    def finish(self) -> Block | None:
        pieces = self._pieces
        match self._type:
            case "text" if pieces["text"]:
                return Text(join(pieces["text"]))
            case "thinking":
                opaque = {"signature": join(pieces["signature"])} if pieces["signature"] else None
                return Reasoning(join(pieces["thinking"]), opaque)
            case "redacted_thinking" if pieces["data"]:
                return Reasoning("", {"redacted": join(pieces["data"])})
            case "tool_use":
                arguments = pieces["partial_json"] or pieces["input"]
                call = PartialCall(join(pieces["id"]), join(pieces["name"]), arguments)
                return self._tracker.finish_call(call)
        return None

    def _keep(self, key: str, piece: str) -> None:
        if key in _SHOWN:
            self._tracker.show(_SHOWN[key], piece)
        else:
            self._tracker.count(piece)
        self._pieces[key].append(piece)


class MessagesReader:
    """The `ReplyReader` for Anthropic Messages."""

    event_names = ("message_start", "content_block_start", "content_block_delta", "message_delta")

    def __init__(self, request: Request) -> None:
        self.tracker = ReplyTracker(request)
        self.stop_reason = ""
        self._refusal = ""
        self._blocks: list[_PartialBlock] = []
        self._at_index: dict[int, _PartialBlock] = {}
        self._dollars: float | None = None
        self._counts: dict[str, int] = {}

    def is_end(self, data: str, event: object) -> bool:
        return find(event, "type") == "message_stop"

    def piece_in(self, event: JsonObject) -> Piece | None:
        delta = event["delta"]
        if event["type"] != "content_block_delta" or len(delta) != 2:
            return None
        return delta, _FIELD_BY_DELTA[delta["type"]]

    def take(self, event: JsonObject) -> None:
        match field(event, "type", str):
            case "message_start":
                self._take_usage(field(event, "message", dict))
            case "content_block_start":
                block = self._begin(field(event, "content_block", dict))
                self._at_index[field(event, "index", int)] = block
            case "content_block_delta":
                self._extend(field(event, "index", int), field(event, "delta", dict))
            case "message_delta":
                self._take_usage(event)
                self._take_stop(field(event, "delta", dict))
            case "message":
                for start in objects(event, "content"):
                    self._begin(start)
                self._take_usage(event)
                self._take_stop(event)
                self.stop_reason = self.stop_reason or "end_turn"

    def reply(self) -> AssistantMessage:
        raise_if_failed(self.stop_reason)
        stop, detail = read_stop(self.stop_reason)
        if stop == "refusal":
            return AssistantMessage((), "refusal", self.usage, self._refusal or detail)
        content = tuple(filter(None, (block.finish() for block in self._blocks)))
        return AssistantMessage(content, stop, self.usage, detail)

    def _begin(self, start: JsonObject) -> _PartialBlock:
        self._blocks.append(_PartialBlock(start, self.tracker))
        return self._blocks[-1]

    def _extend(self, index: int, delta: JsonObject) -> None:
        if index not in self._at_index:
            raise MalformedReply("a delta belongs to no block")
        if field(delta, "type", str) in _FIELD_BY_DELTA:
            self._at_index[index].extend(delta)

    def _take_stop(self, source: JsonObject) -> None:
        self.stop_reason = field(source, "stop_reason", str) or self.stop_reason
        details = (find_text(source, "stop_details", key) for key in ("category", "explanation"))
        self._refusal = one_line(": ".join(filter(None, details)), 1000) or self._refusal

    def _take_usage(self, source: JsonObject) -> None:
        # The counts are running totals, and a null one leaves the earlier value standing.
        for key in _COUNTS:
            if (count := find_count(source, "usage", key)) is not None:
                self._counts[key] = count
        if (dollars := reported_cost(source.get("usage"))) is not None:
            self._dollars = dollars

    @property
    def usage(self) -> Usage | None:
        fresh, output, read, written = map(self._counts.get, _COUNTS)
        if fresh is None:
            return None
        prompt = fresh + (read or 0) + (written or 0)
        return Usage(prompt, output or 0, read, written, dollars=self._dollars)
