"""The ways in which models write tool calls."""

import json
import math
import re
from importlib import import_module
from typing import Any, Protocol

from generalist.core._internal import JsonObject

Call = tuple[str, JsonObject]
"""A tool's name, and the arguments."""

_JSON_NAME = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"\\]+)"')


class CallSyntax(Protocol):
    """A call is a body between `opener` and `closer`. With no closer, it runs to the end."""

    opener: str
    closer: str

    def name(self, start: str, tools: list[JsonObject]) -> str:
        """The tool that a body with this start calls, or nothing if that is not yet known."""
        ...

    def is_inside_value(self, body: str) -> bool:
        """Whether a closer after this much of a body is only part of an argument.

        Here alone, the body still has its `CONTROL` marks.
        """
        ...

    def parse(self, body: str, tools: list[JsonObject]) -> list[Call]:
        """Raises `ValueError` with a reason that the model can act on."""
        ...


class JsonCalls:
    """The Hermes form: one object with a `name` and `arguments`."""

    opener = "<tool_call>"
    closer = "</tool_call>"

    def name(self, start: str, tools: list[JsonObject]) -> str:
        found = _JSON_NAME.match(start)
        return found[1] if found else ""

    def is_inside_value(self, body: str) -> bool:
        return body.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1

    def parse(self, body: str, tools: list[JsonObject]) -> list[Call]:
        return [_checked(read_json(body))]


class LibraryCalls:
    """A form that one of mlx-lm's parsers reads."""

    def __init__(self, parser: str) -> None:
        self._module = import_module(f"mlx_lm.tool_parsers.{parser}")
        self.opener: str = self._module.tool_call_start
        self.closer: str = self._module.tool_call_end

    def name(self, start: str, tools: list[JsonObject]) -> str:
        """Every form gives the name before the arguments."""
        names = {tool["function"]["name"] for tool in tools}
        return next((word for word in re.findall(r"([\w-]+)[^\w-]", start) if word in names), "")

    def is_inside_value(self, body: str) -> bool:
        return False

    def parse(self, body: str, tools: list[JsonObject]) -> list[Call]:
        try:
            parsed = self._module.parse_tool_call(body, tools)
            parsed = read_json(json.dumps(parsed))  # Some give any Python literal.
        except Exception as error:  # Each parser fails in ways of its own.
            raise ValueError("it is not in the format for calls") from error
        return [_checked(call) for call in (parsed if isinstance(parsed, list) else [parsed])]


def library_calls(tokenizer: Any) -> LibraryCalls | None:
    """The parser that mlx-lm would choose for this tokenizer."""
    from mlx_lm.tokenizer_utils import _infer_tool_parser

    parser = tokenizer.init_kwargs.get("tool_parser_type") or _infer_tool_parser(tokenizer)
    try:
        return LibraryCalls(parser) if parser else None
    except ImportError:
        return None


def read_json(text: str) -> Any:
    """JSON in which strings may hold raw line breaks, and every number is finite."""
    try:
        return json.loads(text, strict=False, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _checked(call: Any) -> Call:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError("it names no tool")
    arguments = call.get("arguments", call.get("parameters", {}))
    if isinstance(arguments, str):
        arguments = read_json(arguments)
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are not a JSON object")
    return call["name"], arguments
