"""The items of one response, as blocks.

Servers disagree on how a delta names its item, and some send no index. So deltas are only shown
and counted, and the reply is built from the finished items.
"""

import json
from dataclasses import replace

from generalist.core import Block, Reasoning, ReasoningDelta, Text, TextDelta, ToolCall
from generalist.core._internal import JsonObject
from generalist.providers._wire.draft import Draft, PartialCall, join
from generalist.providers._wire.fields import field, find_text, objects

_CUT = "the reply ended before this call was complete"


class Channel:
    """Text that comes twice, in deltas and then whole, and is shown and counted once."""

    def __init__(self, draft: Draft, shown_as: type[TextDelta | ReasoningDelta] | None) -> None:
        self._draft = draft
        self._shown_as = shown_as
        self._pieces: list[str] = []

    @property
    def unsettled(self) -> str:
        return join(self._pieces)

    def add(self, piece: str) -> None:
        if piece:
            self._pieces.append(self._announce(piece))

    def settle(self, whole: str) -> str:
        streamed = self.unsettled
        self._announce(whole[len(streamed) :])
        self._pieces = [streamed[len(whole) :]] if whole and streamed.startswith(whole) else []
        return whole or streamed

    def _announce(self, text: str) -> str:
        return self._draft.show(self._shown_as, text) if self._shown_as else self._draft.count(text)


class Output:
    def __init__(self, draft: Draft) -> None:
        self.text = Channel(draft, TextDelta)
        self.thoughts = Channel(draft, ReasoningDelta)
        self.arguments = Channel(draft, None)
        self.refusal = Channel(draft, None)
        self._draft = draft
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
        blocks += (_cut(self._draft.finish_call(call)) for call in self._open_calls)
        if is_cut and blocks and isinstance(blocks[-1], ToolCall):
            blocks[-1] = _cut(blocks[-1])
        return tuple(blocks)

    def _finish_reasoning(self, item: JsonObject) -> None:
        self._draft.count_block()
        summary = _texts(item, "summary")
        content = _texts(item, "content")
        text = self.thoughts.settle("\n\n".join(filter(None, content or summary)))
        self._latest = {}
        # With neither, an item is only an id, which a server that stores nothing cannot resolve.
        if field(item, "encrypted_content", str) or any(content):
            kept = {k: v for k, v in item.items() if v is not None and k != "status"}
            self._latest["item"] = {"summary": []} | kept
            extra = len(json.dumps(kept, ensure_ascii=False)) - len(text)
            self._draft.count(" " * extra)
        self._blocks.append(Reasoning(text, self._latest or None))

    def _finish_message(self, item: JsonObject) -> None:
        self._draft.count_block()
        if refusal := "".join(_texts(item, "content", "refusal")):
            self._refusals.append(self.refusal.settle(refusal))
        if text := self.text.settle("".join(_texts(item, "content"))):
            phase = self._draft.count(field(item, "phase", str))
            self._add(Text(text), item, {"phase": phase} if phase else {})

    def _finish_call(self, item: JsonObject) -> None:
        call_id = field(item, "call_id", str)
        begun = next((call for call in self._open_calls if call.id == call_id), None)
        if begun:
            self._open_calls.remove(begun)
        partial = begun or self._new_call(item)
        partial.name = partial.name or self._draft.count(field(item, "name", str))
        arguments = item.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        # While other calls are open, what has streamed may be theirs.
        if arguments or not self._open_calls:
            partial.arguments = [self.arguments.settle(arguments)]
        call = self._draft.finish_call(partial)
        self._add(_cut(call) if item.get("status") == "incomplete" else call, item, {})

    def _new_call(self, item: JsonObject) -> PartialCall:
        self._draft.count_block(is_call=True)
        call_id, name = (self._draft.count(field(item, key, str)) for key in ("call_id", "name"))
        self._draft.announce_call(name)
        return PartialCall(call_id, name)

    def _add(self, block: Text | ToolCall, item: JsonObject, label: JsonObject) -> None:
        if "item" in self._latest and (item_id := self._draft.count(field(item, "id", str))):
            label = label | {"id": item_id, "status": "completed"}
        if label and not self._latest:
            # Text has no opaque part, so its phase needs an empty thought to ride on.
            self._blocks.append(Reasoning("", self._latest))
        if label or self._latest:
            self._latest.setdefault("following", []).append({"type": item["type"]} | label)
        self._blocks.append(block)


def _texts(item: JsonObject, key: str, text_key: str = "text") -> list[str]:
    return [field(part, text_key, str) for part in objects(item, key)]


def _cut(call: ToolCall) -> ToolCall:
    return replace(call, arguments={}, malformed=call.malformed or _CUT)
