"""What an annotation can ask of a value besides its type, as in `Annotated[int, Limits(ge=1)]`.

These stand in for pydantic's `Field` and validators, which would add 70 ms of imports to a start.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict, Unpack

from generalist.core._records import record


class LimitKeywords(TypedDict, total=False):
    """These have the names and meanings that pydantic gives them."""

    ge: float
    gt: float
    le: float
    lt: float
    allow_inf_nan: bool
    min_length: int
    max_length: int
    pattern: str


class Limits:
    """Bounds on a number, a string or a list."""

    def __init__(self, **keywords: Unpack[LimitKeywords]) -> None:
        self.keywords = keywords

    def __get_pydantic_core_schema__(self, kind: Any, schema_of: Callable[[Any], Any]) -> Any:
        """This makes the limits hold in a signature that pydantic itself reads."""
        return schema_of(kind) | self.keywords


@record
class Before:
    """Converts the value before its type is checked. It raises `ValueError` to refuse one."""

    convert: Callable[[Any], object]


@record
class After:
    """As `Before`, once the value is known to have the right type."""

    convert: Callable[[Any], object]


PositiveInt = Annotated[int, Limits(gt=0)]
PositiveFloat = Annotated[float, Limits(gt=0)]
NonNegativeInt = Annotated[int, Limits(ge=0)]
