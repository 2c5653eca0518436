"""Turning the protocol's values into JSON and back, with nothing lost.

`Event.to_json` is for people's scripts, and leaves out images and signatures. This keeps them.
"""

import dataclasses
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from generalist.core import _events as turn_events
from generalist.core._events import Event, type_name
from generalist.core._protocol import events as session_events
from generalist.core._protocol import intents
from generalist.core._protocol.intents import Intent, Query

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
def _reader(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
