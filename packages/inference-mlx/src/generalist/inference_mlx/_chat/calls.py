"""The ways in which models write tool calls."""

import json
import math
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any, Protocol

from generalist.core._internal import JsonObject
from generalist.inference_mlx._chat.vocabulary import CONTROL

Call = tuple[str, JsonObject]
"""A tool's name, and the arguments."""

_JSON_NAME = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"\\]+)"')
_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
_PARAMETER = re.compile(r"\s*<parameter=([^<>\n]+)>")
_QUOTED_CALL = re.compile(r"<function=(?:(?!<function=)[\s\S])*?</function>")
# A value ends only where the next begins, and never within a whole call that it quotes.
_BETWEEN_VALUES = re.compile(rf"{_QUOTED_CALL.pattern}|</parameter>{_PARAMETER.pattern}")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPES = {int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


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
    # This name is private, so pyproject.toml pins mlx-lm to one minor version. The only public way
    # to its answer is mlx-lm's `load`, which would read the whole tokenizer a second time.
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


class XmlCalls:
    """Qwen's form: `<function=NAME>`, then `<parameter=KEY>VALUE</parameter>` for each argument.

    Its strings are bare and unescaped, so only the tool's schema tells what type a value has.
    """

    opener = "<tool_call>"
    closer = "</tool_call>"

    def name(self, start: str, tools: list[JsonObject]) -> str:
        found = _FUNCTION.match(start)
        return found[1].strip() if found else ""

    def is_inside_value(self, body: str) -> bool:
        if "<parameter=" not in body:
            return False
        opened = body.count(f"{CONTROL}{self.opener}\n<function=")
        closed = body.count(f"</function>\n{CONTROL}{self.closer}")
        return opened > closed or not body.rstrip().endswith("</function>")

    def parse(self, body: str, tools: list[JsonObject]) -> list[Call]:
        head = _FUNCTION.match(body)
        body = body.rstrip()
        if not head or not body.endswith("</function>"):
            raise ValueError("it must start with <function=NAME> and end with </function>")
        name = head[1].strip()
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
        values = body[head.end() :].removesuffix("</function>").strip()
        return [(name, _arguments(values, schemas.get(name, {})))]


def _arguments(text: str, schema: JsonObject) -> JsonObject:
    properties = schema.get("properties", {})
    arguments: JsonObject = {}
    for key, value in _values(text):
        if key in arguments:
            raise ValueError(f"it gives {key} twice")
        value = value.removeprefix("\n").removesuffix("\n")
        arguments[key] = _typed(value, _types(properties.get(key), schema, set()))
    unquoted = _QUOTED_CALL.sub("", text)
    for key in properties:
        if key not in arguments and f"\n<parameter={key}>\n" in unquoted:
            raise ValueError(f"</parameter> is missing before <parameter={key}>")
    return arguments


def _values(text: str) -> Iterator[tuple[str, str]]:
    if not text:
        return
    first = _PARAMETER.match(text)
    if not first or not text.endswith("</parameter>"):
        raise ValueError("each argument must be between <parameter=NAME> and </parameter>")
    key = first[1]
    start = first.end()
    for found in _BETWEEN_VALUES.finditer(text, start):
        if found[1]:
            yield key.strip(), text[start : found.start()]
            key = found[1]
            start = found.end()
    yield key.strip(), text[start:].removesuffix("</parameter>")


def _types(schema: Any, root: JsonObject, seen: set[str]) -> set[str]:
    """The JSON types that a schema allows, or none if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        seen.add(reference)
        return _types(target, root, seen)
    if declared := schema.get("type"):
        return set(declared) if isinstance(declared, list) else {str(declared)}
    choices = schema.get("enum", [schema["const"]] if "const" in schema else [])
    options = [option for key in ("anyOf", "oneOf", "allOf") for option in schema.get(key, ())]
    return set(map(_type_of, choices)).union(*(_types(option, root, seen) for option in options))


def _typed(text: str, types: set[str]) -> Any:
    """A value that fits none of the types is passed on, for the tool's validation to explain."""
    word = text.strip()
    if "string" not in types:
        if "boolean" in types and word.lower() in _BOOLEANS and not types & {"integer", "number"}:
            return _BOOLEANS[word.lower()]
        # Some templates write earlier calls with Python's spellings, which the model then copies.
        word = {"None": "null", "True": "true", "False": "false"}.get(word, word) if types else word
    try:
        value = read_json(word)
    except ValueError:
        return text
    kind = _type_of(value)
    fits = kind in types or (kind == "integer" and "number" in types)
    return text if kind == "string" or ("string" in types and not fits) else value


def _type_of(value: Any) -> str:
    return "null" if value is None else _TYPES.get(type(value), "string")
