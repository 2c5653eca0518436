"""Qwen's form of call. Strings in it are bare and unescaped, so only the schema tells types."""

import re
from collections.abc import Iterator
from typing import Any

from generalist.core._internal import JsonObject
from generalist.inference_mlx._chat.calls import Call, read_json
from generalist.inference_mlx._chat.vocabulary import CONTROL

_FUNCTION = re.compile(r"\s*<function=([^<>\n]+)>")
_PARAMETER = re.compile(r"\s*<parameter=([^<>\n]+)>")
_QUOTED_CALL = re.compile(r"<function=(?:(?!<function=)[\s\S])*?</function>")
# A value ends only where the next begins, and never within a whole call that it quotes.
_BETWEEN_VALUES = re.compile(rf"{_QUOTED_CALL.pattern}|</parameter>{_PARAMETER.pattern}")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPES = {int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


class XmlCalls:
    """`<function=NAME>`, then `<parameter=KEY>VALUE</parameter>` for each argument."""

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
