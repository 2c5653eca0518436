"""Turning the protocol's values into JSON and back, with nothing lost.

`Event.to_json` is for people's scripts, and leaves out images and signatures. This keeps them.
"""

import dataclasses
import json
from enum import Enum
from functools import cache, partial
from pathlib import PurePath
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, Union, cast, get_args, get_origin

from generalist.core import _events as turn_events
from generalist.core._events import Event, type_name
from generalist.core._protocol import events as session_events
from generalist.core._protocol import intents
from generalist.core._protocol.intents import Intent, Query

if TYPE_CHECKING:
    from pydantic_core import CoreSchema, SchemaValidator

_Value = TypeVar("_Value")


def to_json(value: object) -> Any:
    """Plain JSON values for an intent, a query or its reply, an event or a `SessionState`."""
    if isinstance(value, Event | Intent | Query):
        return {"type": type_name(type(value)), **_fields(value)}
    if dataclasses.is_dataclass(value):
        return _fields(value)
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list | frozenset):
        return [to_json(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath):
        return str(value)
    return value


def from_json(kind: type[_Value], data: object) -> _Value:
    """Read what `to_json` gave. Raises `ValueError` if `data` is not of this kind.

    With `Event`, `Intent` or `Query` as the kind, the data's `type` says which one it is. An event
    from a later release or from an extension is read as a bare `Event`, which clients ignore.
    """
    if kind in (Event, Intent, Query):
        name = data.get("type") if isinstance(data, dict) else None
        if not isinstance(name, str):
            raise ValueError(f"This {kind.__name__.lower()} has no type.")
        subclass = _subclasses(cast(type, kind)).get(name)
        if subclass is None and kind is Event:
            return cast(_Value, Event())
        if subclass is None:
            raise ValueError(f"There is no {kind.__name__.lower()} of the type {name[:60]!r}.")
        kind = subclass
    return cast(_Value, _reader(cast(Any, kind)).validate_python(data))


def prepare_to_read(*kinds: Any) -> None:
    """Do the slow part of the first `from_json` of each kind, while there is time to spare."""
    for kind in kinds:
        _reader(kind)


def _fields(value: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(value):
        return {}
    return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}


@cache
def _subclasses(base: type) -> dict[str, type]:
    """Only our own classes count, so that data can never name a class of somebody else's."""
    found = {}
    for module in (turn_events, session_events, intents):
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, base) and value is not base:
                found[type_name(value)] = value
    return found


@cache
def _reader(kind: Any) -> "SchemaValidator":
    from generalist.core._validators import Schemas, validator  # `run` only writes events.

    return validator(Schemas(_schema_by_type).of(kind), getattr(kind, "__name__", "reply"))


def _schema_by_type(kind: Any) -> "CoreSchema | None":
    """For the kinds whose data says, in its `type`, which class it is."""
    from pydantic_core import core_schema

    if get_origin(kind) in (Union, UnionType) and all(map(_is_event, get_args(kind))):
        kind = Event
    if kind in (Event, Intent, Query):
        return core_schema.no_info_plain_validator_function(partial(from_json, kind))
    return None


def _is_event(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Event)


def to_json_text(value: object) -> str:
    """One line of ASCII that `from_json` reads once it is parsed. It is several times quicker
    than `to_json`, and shorter, since it leaves out the fields that have their default."""
    return _ENCODER.encode(value)


def _one_level(value: Any) -> object:
    """What JSON has no form for, as something that it has. The encoder goes on from there."""
    if layout := _layout(cast(Any, type(value))):
        tag, defaults = layout
        plain = {"type": tag} if tag else {}
        for name, default in defaults:
            item = getattr(value, name)
            if item is not default:
                plain[name] = item
        return plain
    return list(value) if isinstance(value, frozenset) else str(value)


@cache
def _layout(kind: type) -> tuple[str, list[tuple[str, object]]] | None:
    """The `type` that stands for a class, if any, and the defaults of its other fields."""
    tag = ""
    for base in (Event, Intent, Query):
        if issubclass(kind, base):
            # An extension's own event goes as the nearest of our classes, which clients can draw.
            ours = _subclasses(base).values()
            kind = next((parent for parent in kind.__mro__ if parent in ours), base)
            tag = type_name(kind)
    if not dataclasses.is_dataclass(kind):
        return (tag, []) if tag else None
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    return cast(str, defaults.pop("type", tag)), list(defaults.items())


_ENCODER = json.JSONEncoder(separators=(",", ":"), skipkeys=True, default=_one_level)
