"""Following a reply while it arrives: its size, its deltas and its tool calls."""

import json
import math
from dataclasses import dataclass, field
from itertools import groupby

from generalist.core import CallBegun, ReasoningDelta, Request, TextDelta, ToolCall
from generalist.core._internal import JsonObject, ReplyMeter, StreamItem
from generalist.providers._wire.encoding import fit_name
from generalist.providers._wire.fields import parse

_DEEPEST_ARGUMENTS = 100


@dataclass(slots=True)
class PartialCall:
    """A tool call whose arguments are still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ReplyTracker:
    """Counts a reply against its limits, and holds the deltas that are not yet passed on.

    A reader must count here all that it keeps, so that no server can exhaust memory. `size` grows
    whenever the reply does. The methods that take text return it, to be used in an expression.
    """

    def __init__(self, request: Request) -> None:
        self.size = 0
        self._meter = ReplyMeter(request.limits)
        self._tool_names = {fit_name(spec.name): spec.name for spec in request.tools}
        self._unsent: list[tuple[type[TextDelta | ReasoningDelta | CallBegun], str]] = []

    def count(self, text: str) -> str:
        self._meter.count_text(text)
        self.size += len(text)
        return text

    def count_block(self, *, is_call: bool = False) -> None:
        self._meter.count_block(is_call=is_call)
        self.size += 1

    def show(self, kind: type[TextDelta | ReasoningDelta], text: str) -> str:
        if self.count(text):
            self._unsent.append((kind, text))
        return text

    def announce_call(self, name: str) -> None:
        self._unsent.append((CallBegun, self._tool_names.get(name, name)))

    def take_deltas(self) -> list[StreamItem]:
        """What has arrived since the last time, with each run of deltas joined into one."""
        unsent = self._unsent
        self._unsent = []
        items: list[StreamItem] = []
        for kind, run in groupby(unsent, key=lambda item: item[0]):
            texts = [text for _, text in run]
            items += map(kind, texts if kind is CallBegun else [join(texts)])
        return items

    def finish_call(self, call: PartialCall) -> ToolCall:
        name = self._tool_names.get(call.name, call.name)
        try:
            return ToolCall(call.id, name, _read_arguments(_decoded_once(join(call.arguments))))
        except ValueError as error:
            return ToolCall(call.id, name, {}, malformed=str(error))


def join(pieces: list[str]) -> str:
    """Join pieces, mending any character that was sent as two escapes in two of them."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _decoded_once(arguments: str) -> str:
    """Arguments that were encoded twice, as they were meant. Any others are left alone."""
    if arguments.lstrip().startswith('"'):
        inner = parse(arguments)
        if isinstance(inner, str) and isinstance(parse(inner), dict):
            return inner
    return arguments


def _read_arguments(text: str) -> JsonObject:
    if not text.strip():
        return {}
    try:
        arguments = json.loads(text)
    except RecursionError:
        raise ValueError("the arguments are nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"the arguments are not valid JSON ({error})") from None
    if not isinstance(arguments, dict):
        raise ValueError("the arguments must be one JSON object")
    _check_value(arguments, depth=0)
    return arguments


def _check_value(value: object, depth: int) -> None:
    if depth > _DEEPEST_ARGUMENTS:
        raise ValueError("the arguments are nested too deeply")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("the arguments hold NaN or infinity, which JSON lacks")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(item, depth + 1)
