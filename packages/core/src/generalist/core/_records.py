"""Frozen dataclasses that are quick to define. Every start defines hundreds, and uses few."""

from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields, is_dataclass
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[_Class]) -> type[_Class]:
    """The same as `@dataclass(frozen=True, slots=True)`, in a tenth of the time.

    `dataclass` writes and compiles the source of six methods for each class. Here, five are plain
    functions, and `__init__` is compiled when it is first needed.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # It takes `dataclass` long to write one.
    # A class that inherits from a frozen dataclass must be declared frozen.
    define = dataclass(init=False, eq=False, repr=False, slots=True, frozen=is_dataclass(cls))
    made: Any = define(cls)
    made.__dataclass_params__.frozen = True
    compared = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def equals(self: object, other: object) -> object:
        if type(other) is not type(self):
            return NotImplemented
        return compared(self) == compared(other)

    def hash_of(self: object) -> int:
        return hash(compared(self))

    methods = {
        "__init__": _InitOnFirstUse(made),
        "__eq__": equals,
        "__hash__": hash_of,
        "__repr__": _describe,
        "__setattr__": _refuse_change,
        "__delattr__": _refuse_change,
        "__getstate__": _get_state,
        "__setstate__": _set_state,
    }
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(made, name, method)
    return made  # type: ignore[no-any-return]


class _InitOnFirstUse:
    """Stands in for a record's `__init__`, and replaces itself with the real one."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind

    def __get__(self, instance: object, owner: type) -> object:
        self._kind.__init__ = _write_init(self._kind)
        return self._kind.__init__.__get__(instance, owner)


def _write_init(kind: Any) -> object:
    names: dict[str, Any] = {"_set": object.__setattr__, "_MISSING": MISSING}
    parameters = ["self"]
    keywords: list[str] = []
    lines = []
    for each in fields(kind):
        name = each.name
        value = name if each.init else f"_default_{name}"
        names[f"_default_{name}"] = each.default
        if each.default_factory is not MISSING:
            names[f"_factory_{name}"] = each.default_factory
            value = f"_factory_{name}() if {value} is _MISSING else {value}"
        has_default = each.default is not MISSING or each.default_factory is not MISSING
        if each.init:
            parameter = f"{name}=_default_{name}" if has_default else name
            (keywords if each.kw_only else parameters).append(parameter)
        if each.init or has_default:
            lines.append(f"_set(self, {name!r}, {value})")
    if keywords:
        parameters += ["*", *keywords]
    if hasattr(kind, "__post_init__"):
        lines.append("self.__post_init__()")
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines) or 'pass'}", names)
    init = names["__init__"]
    init.__qualname__ = f"{kind.__qualname__}.__init__"
    init.__annotations__ = {each.name: each.type for each in fields(kind) if each.init}
    return init


def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse_change(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name!r} of a {type(self).__name__}")


def _get_state(self: Any) -> dict[str, object]:
    return {each.name: getattr(self, each.name) for each in fields(self)}


def _set_state(self: object, state: dict[str, object]) -> None:
    """`copy` and `pickle` would otherwise assign to the fields, which is refused."""
    for name, value in state.items():
        object.__setattr__(self, name, value)
