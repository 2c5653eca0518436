"""pydantic's validators, made from annotations without the rest of pydantic.

Settings, tools' arguments, journals and the session protocol are checked with these. Import this
module when there is first something to check, since even `pydantic_core` takes 20 ms.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

from pydantic_core import CoreSchema, SchemaValidator, core_schema

from generalist.core._limits import After, Before, Limits

_SIMPLE_SCHEMAS: dict[Any, CoreSchema] = {
    str: core_schema.str_schema(),
    int: core_schema.int_schema(),
    float: core_schema.float_schema(),
    bool: core_schema.bool_schema(),
    None: core_schema.none_schema(),
    NoneType: core_schema.none_schema(),
    Any: core_schema.any_schema(),
    Path: core_schema.no_info_after_validator_function(Path, core_schema.str_schema()),
}


def validator(schema: CoreSchema, title: str) -> SchemaValidator:
    """Its errors never quote the data, which may be a secret that the user typed."""
    return SchemaValidator(schema, {"hide_input_in_errors": True, "title": title})


class Schemas:
    """Makes schemas. `special` gives the schema of a kind that only the caller knows."""

    def __init__(self, special: Callable[[Any], CoreSchema | None] = lambda kind: None) -> None:
        self._special = special

    def table(self, kinds: Mapping[str, Any], required: Collection[str]) -> CoreSchema:
        """For a dictionary that has no other keys than these."""
        fields = {
            name: core_schema.typed_dict_field(self.of(kind), required=name in required)
            for name, kind in kinds.items()
        }
        return core_schema.typed_dict_schema(fields, extra_behavior="forbid")

    def of(self, kind: Any) -> CoreSchema:
        if schema := self._special(kind):
            return schema
        origin = get_origin(kind)
        arguments = get_args(kind)
        if origin is Annotated:
            return _with_demands(self.of(arguments[0]), arguments[1:])
        if origin in (Union, UnionType):
            return self._union(arguments)
        if origin is Literal:
            return core_schema.literal_schema(list(arguments))
        if origin is None:
            return self._class(kind)
        items = [self.of(item) for item in arguments if item is not ...]
        if origin is tuple:
            repeated = 0 if ... in arguments else None
            return core_schema.tuple_schema(items, variadic_item_index=repeated)
        if origin is dict:
            return core_schema.dict_schema(*items)
        if origin is list:
            return core_schema.list_schema(*items)
        if origin is frozenset:
            return core_schema.frozenset_schema(*items)
        raise TypeError(f"There is no validator for {kind!r}.")

    def _class(self, kind: Any) -> CoreSchema:
        if kind in _SIMPLE_SCHEMAS:
            return _SIMPLE_SCHEMAS[kind]
        if dataclasses.is_dataclass(kind):
            return self._dataclass(cast(type, kind))
        if isinstance(kind, type) and issubclass(kind, Enum):
            return core_schema.enum_schema(kind, list(kind))
        raise TypeError(f"There is no validator for {kind!r}.")

    def _union(self, members: tuple[Any, ...]) -> CoreSchema:
        if NoneType in members:
            others = tuple(member for member in members if member is not NoneType)
            return core_schema.nullable_schema(self.of(Union[others]))  # noqa: UP007
        # Different classes can have the same fields, so they are told apart by their `type`.
        if all("type" in getattr(member, "__dataclass_fields__", ()) for member in members):
            by_type = {each.__dataclass_fields__["type"].default: self.of(each) for each in members}
            return core_schema.tagged_union_schema(by_type, "type")
        return core_schema.union_schema([self.of(member) for member in members])

    def _dataclass(self, kind: type) -> CoreSchema:
        fields = []
        for field in dataclasses.fields(kind):
            schema = self.of(field.type)
            if field.default is not dataclasses.MISSING:
                schema = core_schema.with_default_schema(schema, default=field.default)
            elif field.default_factory is not dataclasses.MISSING:
                factory = field.default_factory
                schema = core_schema.with_default_schema(schema, default_factory=factory)
            fields.append(core_schema.dataclass_field(field.name, schema))
        return core_schema.dataclass_schema(
            kind,
            core_schema.dataclass_args_schema(kind.__name__, fields),
            [field["name"] for field in fields],
            post_init=hasattr(kind, "__post_init__"),
            slots=hasattr(kind, "__slots__"),
        )


def _with_demands(schema: Any, demands: tuple[object, ...]) -> CoreSchema:
    for demand in demands:
        if isinstance(demand, Limits) and schema["type"] == "nullable":
            schema = core_schema.nullable_schema(schema["schema"] | demand.keywords)
        elif isinstance(demand, Limits):
            schema = schema | demand.keywords
        elif isinstance(demand, Before):
            schema = core_schema.no_info_before_validator_function(demand.convert, schema)
        elif isinstance(demand, After):
            schema = core_schema.no_info_after_validator_function(demand.convert, schema)
        else:
            raise TypeError(f"There is no validator for {demand!r}.")
    return cast(CoreSchema, schema)
