"""Putting together what Chat Completions streams in fragments: tool calls and reasoning details."""

import json
from dataclasses import replace

from generalist.core import ToolCall
from generalist.core._internal import JsonObject
from generalist.providers._wire.fields import field, find_count, parse
from generalist.providers._wire.tracker import PartialCall, ReplyTracker, join

_STREAMED = ("text", "summary", "data", "signature")
_LABELS = ("type", "id", "format")


class CallAccumulator:
    """Sorts streamed fragments into tool calls, whatever a server does with ids and indexes."""

    def __init__(self, tracker: ReplyTracker, origin: str) -> None:
        self._tracker = tracker
        self._origin = origin
        self._extras: dict[int, JsonObject] = {}
        self._calls: list[PartialCall] = []
        self._at_index: dict[int, PartialCall] = {}
        self._with_id: dict[tuple[int | None, str], PartialCall] = {}

    def take(self, fragment: JsonObject, *, whole: bool = False) -> None:
        function = field(fragment, "function", dict)
        index = find_count(fragment, "index")
        call_id = field(fragment, "id", str)
        name = field(function, "name", str)
        arguments = _as_text(function.get("arguments"))
        extra = fragment.get("extra_content")
        if not (call_id or name or arguments or (extra and self._calls)):
            return
        call = None if whole else self._continued(index, call_id, name)
        if call is None or _is_another(call, name, arguments):
            call = self._begin()
        if index is not None:
            self._at_index[index] = call
        if call_id and not call.id:
            call.id = self._tracker.count(call_id)
            self._with_id[index, call_id] = call
            self._with_id[None, call_id] = call
        if name and not call.name:
            call.name = self._tracker.count(name)
            self._tracker.announce_call(name)
        if arguments:
            call.arguments.append(self._tracker.count(arguments))
        if extra:
            self._tracker.count(json.dumps(extra))
            self._extras[id(call)] = {"origin": self._origin, "extra_content": extra}

    def finish(self) -> list[ToolCall]:
        return [self._finish(call) for call in self._calls]

    def _finish(self, call: PartialCall) -> ToolCall:
        return replace(self._tracker.finish_call(call), opaque=self._extras.get(id(call)))

    def _begin(self) -> PartialCall:
        self._tracker.count_block(is_call=True)
        self._calls.append(PartialCall())
        return self._calls[-1]

    def _continued(self, index: int | None, call_id: str, name: str) -> PartialCall | None:
        """The call that a fragment with this index, id and name continues, if there is one."""
        last = self._calls[-1] if self._calls else None
        current = last if index is None else self._at_index.get(index)
        if call_id:
            awaits_id = current and not current.id and not current.name
            return current if awaits_id else self._with_id.get((index, call_id))
        return None if index is None and name else current


def _is_another(call: PartialCall, name: str, arguments: str) -> bool:
    """Whether a fragment starts a new call, although its index and id point to `call`.

    Some servers repeat the name in each fragment, and some send all calls at one index.
    """
    if not name or not call.name:
        return False
    if name != call.name:
        return True
    return (
        arguments.lstrip().startswith("{")
        and len(call.arguments) == 1
        and isinstance(parse(call.arguments[0]), dict)
    )


def _as_text(arguments: object) -> str:
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


class ReasoningDetails:
    """OpenRouter's `reasoning_details`, which stream as fragments and must be sent back whole."""

    def __init__(self, tracker: ReplyTracker) -> None:
        self._tracker = tracker
        self._details: list[tuple[int | None, dict[str, list[str]]]] = []
        self._latest: dict[tuple[str, int | None], dict[str, list[str]]] = {}

    def take(self, fragment: JsonObject) -> None:
        kind = field(fragment, "type", str)
        index = find_count(fragment, "index")
        detail = self._latest.get((kind, index))
        own_id = field(fragment, "id", str)
        if detail is None or (own_id and detail.get("id", [own_id]) != [own_id]):
            self._tracker.count_block()
            detail = {}
            self._latest[kind, index] = detail
            self._details.append((index, detail))
        for key in _LABELS:
            if key not in detail and (label := field(fragment, key, str)):
                detail[key] = [self._tracker.count(label)]
        for key in _STREAMED:
            if fragment.get(key) is not None:
                pieces = detail.setdefault(key, [])
                if piece := field(fragment, key, str):
                    pieces.append(self._tracker.count(piece))

    def finish(self) -> list[JsonObject]:
        finished = []
        for index, detail in self._details:
            whole: JsonObject = {key: join(pieces) for key, pieces in detail.items()}
            if index is not None:
                whole["index"] = index
            finished.append(whole)
        return finished
