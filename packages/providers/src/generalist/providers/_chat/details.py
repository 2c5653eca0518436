"""OpenRouter's `reasoning_details`, which stream as fragments and must go back whole."""

from generalist.core._internal import JsonObject
from generalist.providers._wire.draft import Draft, join
from generalist.providers._wire.fields import field, find_count

_STREAMED = ("text", "summary", "data", "signature")
_LABELS = ("type", "id", "format")


class ReasoningDetails:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._details: list[tuple[int | None, dict[str, list[str]]]] = []
        self._latest: dict[tuple[str, int | None], dict[str, list[str]]] = {}

    def take(self, fragment: JsonObject) -> None:
        kind = field(fragment, "type", str)
        index = find_count(fragment, "index")
        detail = self._latest.get((kind, index))
        own_id = field(fragment, "id", str)
        if detail is None or (own_id and detail.get("id", [own_id]) != [own_id]):
            self._draft.count_block()
            detail = self._latest[kind, index] = {}
            self._details.append((index, detail))
        for key in _LABELS:
            if key not in detail and (label := field(fragment, key, str)):
                detail[key] = [self._draft.count(label)]
        for key in _STREAMED:
            if fragment.get(key) is not None:
                pieces = detail.setdefault(key, [])
                if piece := field(fragment, key, str):
                    pieces.append(self._draft.count(piece))

    def finish(self) -> list[JsonObject]:
        return [
            {key: join(pieces) for key, pieces in detail.items()}
            | ({} if index is None else {"index": index})
            for index, detail in self._details
        ]
