"""The JSON schema of a plain signature. pydantic takes a millisecond for each, at every start."""

from collections.abc import Sequence
from dataclasses import asdict
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from generalist.core._messages import JsonObject

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_DECORATIONS = ("alias", "title", "description", "examples", "deprecated", "json_schema_extra")
_KEYWORDS: dict[type, dict[str, str]] = {
    int: _BOUNDS,
    float: _BOUNDS | {"allow_inf_nan": ""},
    str: {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
}


class NotPlain(Exception):
    """This signature needs pydantic."""


def plain_schema(parameters: Sequence[Parameter]) -> JsonObject:
    """What pydantic would give. Raises `NotPlain`."""
    properties = {parameter.name: _property(parameter) for parameter in parameters}
    schema: JsonObject = {"additionalProperties": False, "properties": properties}
    if required := [each.name for each in parameters if each.default is Parameter.empty]:
        schema["required"] = required
    return schema | {"type": "object"}


def _property(parameter: Parameter) -> JsonObject:
    schema = _of(parameter.annotation)
    if parameter.default is Parameter.empty:
        return schema
    if type(parameter.default) not in _TYPES:
        raise NotPlain
    return dict(sorted((schema | {"default": parameter.default}).items()))


def _of(annotation: Any) -> JsonObject:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return dict(sorted((_of(arguments[0]) | _bounds(*arguments)).items()))
    if annotation is Any:
        return {}
    if isinstance(annotation, type) and annotation in _TYPES:
        return {"type": _TYPES[annotation]}
    if origin in (Union, UnionType):
        return {"anyOf": [_of(each) for each in sorted(arguments, key=lambda a: a is NoneType)]}
    if origin is list and arguments:
        return {"items": _of(arguments[0]), "type": "array"}
    if origin is dict and arguments and arguments[0] is str:
        return {"additionalProperties": _of(arguments[1]) or True, "type": "object"}
    if origin is Literal and len(arguments) > 1 and all(type(each) is str for each in arguments):
        return {"enum": list(arguments), "type": "string"}
    raise NotPlain


def _bounds(kind: Any, field: object, *others: object) -> JsonObject:
    """The keywords for a `Field` that holds nothing but limits on a number or a string."""
    if others or not isinstance(field, FieldInfo) or kind not in (int, float, str):
        raise NotPlain
    if not field.is_required() or any(getattr(field, name) for name in _DECORATIONS):
        raise NotPlain
    keywords = {}
    for limit in field.metadata:
        for name, value in _values(limit).items():
            if name not in _KEYWORDS[kind] or type(value) not in _TYPES:
                raise NotPlain
            keywords[_KEYWORDS[kind][name]] = value
    keywords.pop("", None)  # a limit that no schema shows
    return keywords


def _values(limit: Any) -> dict[str, Any]:
    return (
        asdict(limit) if hasattr(limit, "__dataclass_fields__") else getattr(limit, "__dict__", {})
    )
