"""Replies in the Responses format, streamed or whole."""

import json
from dataclasses import replace

from generalist.core import (
    AssistantMessage,
    Block,
    Reasoning,
    ReasoningDelta,
    Request,
    Text,
    TextDelta,
    ToolCall,
    Usage,
)
from generalist.core._internal import JsonObject
from generalist.providers._wire.cost import reported_cost
from generalist.providers._wire.endings import read_stop, unfinished
from generalist.providers._wire.fields import (
    MalformedReply,
    field,
    find,
    find_count,
    find_text,
    objects,
)
from generalist.providers._wire.reading import Piece, ReportedError
from generalist.providers._wire.tracker import PartialCall, ReplyTracker, join

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_CUT = "the reply ended before this call was complete"


class ResponsesReader:
    """The `ReplyReader` for Responses."""

    event_names = ("response.output_item.added", "response.output_item.done", *_ENDS)

    def __init__(self, request: Request) -> None:
        self.tracker = ReplyTracker(request)
        self.stop_reason = ""
        self._max_tokens = request.max_tokens
        self._output = OutputItems(self.tracker)
        self._text_by_event = {
            "output_text.delta": self._output.text,
            "reasoning_summary_text.delta": self._output.thoughts,
            "reasoning_text.delta": self._output.thoughts,
            "function_call_arguments.delta": self._output.arguments,
            "refusal.delta": self._output.refusal,
        }
        self.usage: Usage | None = None

    def is_end(self, data: str, event: object) -> bool:
        return find(event, "type") in _ENDS

    def piece_in(self, event: JsonObject) -> Piece | None:
        is_delta = event["type"].removeprefix("response.") in self._text_by_event
        return (event, "delta") if is_delta else None

    def take(self, event: JsonObject) -> None:
        output = self._output
        match field(event, "type", str).removeprefix("response."):
            case kind if kind in self._text_by_event:
                self._text_by_event[kind].add(field(event, "delta", str))
            case "reasoning_summary_part.added" if event.get("summary_index"):
                output.thoughts.add("\n\n")
            case "output_item.added":
                output.begin(field(event, "item", dict))
            case "output_item.done":
                output.finish(field(event, "item", dict))
            case "completed" | "incomplete" | "failed" as status:
                self._finish(field(event, "response", dict), status)
            case "error":
                raise _reported(event.get("error") or event)
            case "" if event.get("object") == "response":
                self._finish(event, "completed")

    def reply(self) -> AssistantMessage:
        stop, detail = read_stop(self.stop_reason)
        if self._output.refused or stop == "refusal":
            return AssistantMessage((), "refusal", self.usage, self._output.refused or detail)
        # This format says outright when a reply is complete, so one that is not is no answer.
        if stop == "other":
            raise unfinished(self.stop_reason)
        return AssistantMessage(self._output.blocks(is_cut=stop != "end"), stop, self.usage, detail)

    def _finish(self, response: JsonObject, status: str) -> None:
        self.usage = _usage(response.get("usage"))
        if status == "completed":
            status = field(response, "status", str) or status
        if status == "failed" or response.get("error"):
            raise _reported(response.get("error"), find_text(response, "error_type"))
        if status in ("queued", "in_progress"):
            raise MalformedReply("the response is not finished")
        self._output.catch_up(objects(response, "output"))
        self.stop_reason = find_text(response, "incomplete_details", "reason") or status
        # Ollama and llama.cpp call a reply complete even when the cap has cut it.
        if status == "completed" and self.usage and self.usage.output_tokens == self._max_tokens:
            self.stop_reason = "max_output_tokens"


def _reported(error: object, error_type: str = "") -> ReportedError:
    """OpenRouter gives `error_type` beside the error, where it is more exact than the code."""
    fields = dict(error) if isinstance(error, dict) else {"message": error}
    fields["message"] = fields.get("message") or "the reply failed"
    if error_type:
        fields["error_type"] = error_type
    return ReportedError(json.dumps({"error": fields}))


def _usage(usage: object) -> Usage | None:
    prompt = find_count(usage, "input_tokens")
    output = find_count(usage, "output_tokens")
    if prompt is None or output is None:
        return None
    return Usage(
        prompt,
        output,
        find_count(usage, "input_tokens_details", "cached_tokens"),
        find_count(usage, "input_tokens_details", "cache_write_tokens"),
        dollars=reported_cost(usage),
    )


class StreamedText:
    """Text that comes twice, in deltas and then whole, and is shown and counted once."""

    def __init__(
        self, tracker: ReplyTracker, shown_as: type[TextDelta | ReasoningDelta] | None
    ) -> None:
        self._tracker = tracker
        self._shown_as = shown_as
        self._pieces: list[str] = []

    @property
    def unsettled(self) -> str:
        """What has streamed, and has not yet been confirmed by a finished item."""
        return join(self._pieces)

    def add(self, piece: str) -> None:
        if piece:
            self._pieces.append(self._announce(piece))

    def settle(self, whole: str) -> str:
        """Take a finished item's text, show any of it that did not stream, and return it."""
        streamed = self.unsettled
        self._announce(whole[len(streamed) :])
        self._pieces = [streamed[len(whole) :]] if whole and streamed.startswith(whole) else []
        return whole or streamed

    def _announce(self, text: str) -> str:
        return (
            self._tracker.show(self._shown_as, text)
            if self._shown_as
            else self._tracker.count(text)
        )


class OutputItems:
    """Builds the blocks of a reply from the items of one response.

    Servers disagree on how a delta names its item, and some send no index. So deltas are only shown
    and counted, and the reply is built from the finished items.
    """

    def __init__(self, tracker: ReplyTracker) -> None:
        self.text = StreamedText(tracker, TextDelta)
        self.thoughts = StreamedText(tracker, ReasoningDelta)
        self.arguments = StreamedText(tracker, None)
        self.refusal = StreamedText(tracker, None)
        self._tracker = tracker
        self._blocks: list[Block] = []
        self._open_calls: list[PartialCall] = []
        self._refusals: list[str] = []
        self._latest: JsonObject = {}
        """The opaque part of the latest reasoning, which labels the items after it."""

    @property
    def refused(self) -> str:
        return join([*self._refusals, self.refusal.unsettled])

    def begin(self, item: JsonObject) -> None:
        if item.get("type") == "function_call":
            self._open_calls.append(self._new_call(item))

    def finish(self, item: JsonObject) -> None:
        match field(item, "type", str):
            case "reasoning":
                self._finish_reasoning(item)
            case "message":
                self._finish_message(item)
            case "function_call":
                self._finish_call(item)

    def catch_up(self, items: list[JsonObject]) -> None:
        """Take from the final response whatever the stream did not finish."""
        none_finished = not self._blocks and not self._refusals
        open_ids = {call.id for call in self._open_calls}
        for item in items:
            if none_finished or find_text(item, "call_id") in open_ids - {""}:
                self.finish(item)

    def blocks(self, *, is_cut: bool) -> tuple[Block, ...]:
        blocks = list(self._blocks)
        if thought := self.thoughts.unsettled.strip():
            blocks.append(Reasoning(thought))
        if text := self.text.unsettled:
            blocks.append(Text(text))
        blocks += (_cut(self._tracker.finish_call(call)) for call in self._open_calls)
        if is_cut and blocks and isinstance(blocks[-1], ToolCall):
            blocks[-1] = _cut(blocks[-1])
        return tuple(blocks)

    def _finish_reasoning(self, item: JsonObject) -> None:
        self._tracker.count_block()
        summary = _texts(item, "summary")
        content = _texts(item, "content")
        text = self.thoughts.settle("\n\n".join(filter(None, content or summary)))
        self._latest = {}
        # With neither, an item is only an id, which a server that stores nothing cannot resolve.
        if field(item, "encrypted_content", str) or any(content):
            kept = {k: v for k, v in item.items() if v is not None and k != "status"}
            self._latest["item"] = {"summary": []} | kept
            extra = len(json.dumps(kept, ensure_ascii=False)) - len(text)
            self._tracker.count(" " * extra)
        self._blocks.append(Reasoning(text, self._latest or None))

    def _finish_message(self, item: JsonObject) -> None:
        self._tracker.count_block()
        if refusal := "".join(_texts(item, "content", "refusal")):
            self._refusals.append(self.refusal.settle(refusal))
        if text := self.text.settle("".join(_texts(item, "content"))):
            phase = self._tracker.count(field(item, "phase", str))
            self._add(Text(text), item, {"phase": phase} if phase else {})

    def _finish_call(self, item: JsonObject) -> None:
        call_id = field(item, "call_id", str)
        begun = next((call for call in self._open_calls if call.id == call_id), None)
        if begun:
            self._open_calls.remove(begun)
        partial = begun or self._new_call(item)
        partial.name = partial.name or self._tracker.count(field(item, "name", str))
        arguments = item.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        # While other calls are open, what has streamed may be theirs.
        if arguments or not self._open_calls:
            partial.arguments = [self.arguments.settle(arguments)]
        call = self._tracker.finish_call(partial)
        self._add(_cut(call) if item.get("status") == "incomplete" else call, item, {})

    def _new_call(self, item: JsonObject) -> PartialCall:
        self._tracker.count_block(is_call=True)
        call_id, name = (self._tracker.count(field(item, key, str)) for key in ("call_id", "name"))
        self._tracker.announce_call(name)
        return PartialCall(call_id, name)

    def _add(self, block: Text | ToolCall, item: JsonObject, label: JsonObject) -> None:
        if "item" in self._latest and (item_id := self._tracker.count(field(item, "id", str))):
            label = label | {"id": item_id, "status": "completed"}
        if label and not self._latest:
            # Text has no opaque part, so its phase is stored in an empty reasoning block.
            self._blocks.append(Reasoning("", self._latest))
        if label or self._latest:
            self._latest.setdefault("following", []).append({"type": item["type"]} | label)
        self._blocks.append(block)


def _texts(item: JsonObject, key: str, text_key: str = "text") -> list[str]:
    return [field(part, text_key, str) for part in objects(item, key)]


def _cut(call: ToolCall) -> ToolCall:
    return replace(call, arguments={}, malformed=call.malformed or _CUT)
