"""A function's parameters of simple types, as all of our own tools have.

pydantic takes 70 ms to import and a millisecond for each tool, which every start would pay.
"""

from collections.abc import Sequence
from functools import cached_property
from inspect import Parameter
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

from generalist.core._limits import Limits
from generalist.core._messages import JsonObject

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_KEYWORDS: dict[type, dict[str, str]] = {
    int: _BOUNDS,
    float: _BOUNDS | {"allow_inf_nan": ""},
    str: {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    list: {"min_length": "minItems", "max_length": "maxItems"},
}


class NotPlain(Exception):
    """This signature needs pydantic."""


class PlainParameters:
    """Gives the same schema and the same checks as `AnyParameters`. Raises `NotPlain`."""

    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self._name = name
        self._parameters = parameters
        self.schema = _schema(parameters)

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        """The keywords to call the function with. Raises pydantic's `ValidationError`."""
        keywords: dict[str, Any] = self._validator.validate_python(arguments)
        return keywords

    @cached_property
    def _validator(self) -> "SchemaValidator":
        from generalist.core._validators import Schemas, validator

        kinds = {each.name: each.annotation for each in self._parameters}
        return validator(Schemas().table(kinds, self.schema.get("required", ())), self._name)


def _schema(parameters: Sequence[Parameter]) -> JsonObject:
    properties = {parameter.name: _property(parameter) for parameter in parameters}
    schema: JsonObject = {"additionalProperties": False, "properties": properties}
    required = [each.name for each in parameters if each.default is Parameter.empty]
    if required:
        schema["required"] = required
    return schema | {"type": "object"}


def _property(parameter: Parameter) -> JsonObject:
    schema = _schema_of(parameter.annotation)
    if parameter.default is Parameter.empty:
        return schema
    if type(parameter.default) not in _TYPES:
        raise NotPlain
    return dict(sorted((schema | {"default": parameter.default}).items()))


def _schema_of(annotation: Any) -> JsonObject:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return dict(sorted((_schema_of(arguments[0]) | _bounds(*arguments)).items()))
    if annotation is Any:
        return {}
    if isinstance(annotation, type) and annotation in _TYPES:
        return {"type": _TYPES[annotation]}
    if origin in (Union, UnionType):
        none_last = sorted(arguments, key=lambda each: each is NoneType)
        return {"anyOf": [_schema_of(each) for each in none_last]}
    if origin is list and arguments:
        return {"items": _schema_of(arguments[0]), "type": "array"}
    if origin is dict and arguments and arguments[0] is str:
        return {"additionalProperties": _schema_of(arguments[1]) or True, "type": "object"}
    if origin is Literal and len(arguments) > 1 and all(type(each) is str for each in arguments):
        return {"enum": list(arguments), "type": "string"}
    raise NotPlain


def _bounds(annotation: Any, limits: object, *others: object) -> JsonObject:
    """JSON Schema's keywords for the limits on a number, a string or a list."""
    names = _KEYWORDS.get(get_origin(annotation) or annotation, {})
    if others or not isinstance(limits, Limits) or limits.keywords.keys() - names.keys():
        raise NotPlain
    return {names[name]: value for name, value in limits.keywords.items() if names[name]}
