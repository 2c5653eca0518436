"""Sorting streamed fragments into tool calls, whatever a server does with ids and indexes."""

import json
from dataclasses import replace

from generalist.core import ToolCall
from generalist.core._internal import JsonObject
from generalist.providers._wire.draft import Draft, PartialCall
from generalist.providers._wire.fields import field, find_count, parse


class CallAccumulator:
    def __init__(self, draft: Draft, origin: str) -> None:
        self._draft = draft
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
            call.id = self._draft.count(call_id)
            self._with_id[index, call_id] = self._with_id[None, call_id] = call
        if name and not call.name:
            call.name = self._draft.count(name)
            self._draft.announce_call(name)
        if arguments:
            call.arguments.append(self._draft.count(arguments))
        if extra:
            self._draft.count(json.dumps(extra))
            self._extras[id(call)] = {"origin": self._origin, "extra_content": extra}

    def finish(self) -> list[ToolCall]:
        return [self._finish(call) for call in self._calls]

    def _finish(self, call: PartialCall) -> ToolCall:
        return replace(self._draft.finish_call(call), opaque=self._extras.get(id(call)))

    def _begin(self) -> PartialCall:
        self._draft.count_block(is_call=True)
        self._calls.append(PartialCall())
        return self._calls[-1]

    def _continued(self, index: int | None, call_id: str, name: str) -> PartialCall | None:
        last = self._calls[-1] if self._calls else None
        current = last if index is None else self._at_index.get(index)
        if call_id:
            awaits_id = current and not current.id and not current.name
            return current if awaits_id else self._with_id.get((index, call_id))
        return None if index is None and name else current


def _is_another(call: PartialCall, name: str, arguments: str) -> bool:
    """Some servers repeat the name in each fragment, and some send all calls at one index."""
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
