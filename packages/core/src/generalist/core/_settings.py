"""How a section of the configuration is declared and checked."""

import inspect
from collections.abc import Mapping, Set
from dataclasses import MISSING, FrozenInstanceError, replace
from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Self,
    Unpack,
    dataclass_transform,
    get_origin,
)

from generalist.core._limits import LimitKeywords, Limits
from generalist.core._records import record

if TYPE_CHECKING:
    from pydantic_core import CoreSchema, SchemaValidator


@record
class Setting:
    """One key of a section."""

    default: Any
    """It is `MISSING` if the key must be given."""
    description: str = ""
    example: object = None
    is_secret: bool = False
    limits: Limits = Limits()
    annotation: Any = None

    @property
    def kind(self) -> Any:
        """The annotation, without an `Annotated` around it."""
        is_annotated = get_origin(self.annotation) is Annotated
        return self.annotation.__origin__ if is_annotated else self.annotation


def setting(
    *,
    default: object,
    description: str,
    example: object = None,
    is_secret: bool = False,
    **limits: Unpack[LimitKeywords],
) -> Any:
    """Declare a key in a subclass of `Settings`. `repr` leaves out one that `is_secret`."""
    return Setting(default, description, example, is_secret, Limits(**limits))


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(setting,))
class _Declared:
    """Tells type checkers to read the subclasses as frozen dataclasses."""


class Settings(_Declared):
    """The base of every section. A bad value raises pydantic's `ValidationError`.

    The defaults are attributes of the class, and an instance holds only what was given.
    """

    declared: ClassVar[Mapping[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        declared: dict[str, Setting] = {}
        for base in reversed(cls.__mro__[1:]):
            declared |= vars(base).get("declared", {})
        for name, annotation in inspect.get_annotations(cls).items():
            value = vars(cls).get(name, MISSING)
            found = value if isinstance(value, Setting) else Setting(value)
            declared[name] = replace(found, annotation=annotation)
            setattr(cls, name, found.default)
        cls.declared = declared

    def __init__(self, **values: Any) -> None:
        if values or _required(type(self)):
            section: type = type(self)
            vars(self).update(_validator(section).validate_python(values))

    @classmethod
    def unchecked(cls, **values: object) -> Self:
        """For values that have been checked already."""
        made = object.__new__(cls)
        vars(made).update(values)
        return made

    def changed(self, **values: object) -> Self:
        """A copy that has these values, which are not checked."""
        return self.unchecked(**(vars(self) | values))

    @property
    def given(self) -> Set[str]:
        """The keys that were set, even if to their defaults."""
        return vars(self).keys()

    def to_json(self) -> dict[str, Any]:
        """Every key with its value, in dictionaries and lists."""
        return {name: _plain(getattr(self, name)) for name in self.declared}

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot change {name!r} of a {type(self).__name__}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Settings):
            return NotImplemented
        return type(other) is type(self) and other.to_json() == self.to_json()

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, name) for name in self.declared))

    def __repr__(self) -> str:
        names = (name for name, each in self.declared.items() if not each.is_secret)
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({values})"


def _plain(value: object) -> object:
    if isinstance(value, Settings):
        return value.to_json()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(value) if isinstance(value, tuple | list) else value


def _required(section: type[Settings]) -> list[str]:
    return [name for name, each in section.declared.items() if each.default is MISSING]


@cache
def _validator(section: type[Settings]) -> "SchemaValidator":
    from generalist.core._validators import validator  # A start may have nothing to check.

    return validator(_table(section), section.__name__)


def _table(section: type[Settings]) -> "CoreSchema":
    from generalist.core._validators import Schemas

    kinds = {
        name: Annotated[each.annotation, each.limits] for name, each in section.declared.items()
    }
    return Schemas(_inner_table).table(kinds, _required(section))


def _inner_table(kind: Any) -> "CoreSchema | None":
    """A value that is itself a `Settings` can be given as one, or as a dictionary."""
    from pydantic_core import core_schema

    if not (isinstance(kind, type) and issubclass(kind, Settings)):
        return None

    def read(value: object, check: core_schema.ValidatorFunctionWrapHandler) -> Settings:
        return value if isinstance(value, kind) else kind.unchecked(**check(value))

    return core_schema.no_info_wrap_validator_function(read, _table(kind))
