from typing import Annotated, Any, Literal

import pytest
from pydantic import Field

from generalist.core import ToolError, tool
from generalist.core._internal import Limits

PLAIN = [str, int, float, bool, Any, list[str], list[dict[str, Any]], dict[str, int]]
PLAIN += [
    Annotated[int, Limits(ge=1, lt=9)],
    Annotated[float, Limits(gt=0, le=9, allow_inf_nan=False)],
    Annotated[str, Limits(pattern="a", min_length=1, max_length=9)],
    Annotated[list[Annotated[int, Limits(ge=1)]], Limits(min_length=1, max_length=8)],
    Annotated[list[str], Limits(max_length=8)] | None,
    Annotated[str, Field(description="Not plain, so pydantic must do it.", max_length=9)],
]
PLAIN += [str | None, None | int | str, Literal["a", "b"]]
VALUES = [None, True, 0, 3, 9, 2.5, float("inf"), "", "a", "3", "a" * 10, [], ["a"], [0], [1] * 9]
VALUES += [{}, {"a": 1}, {"a": "b"}, [{"a": None}]]


@pytest.mark.parametrize("kind", PLAIN)
def test_the_quick_schema_is_the_one_that_pydantic_gives(kind):
    def quick(first: kind, second: kind = None, *, third: int = 3): ...

    def thorough(first: Annotated[kind, "a note"], second: kind = None, *, third: int = 3): ...

    assert tool(quick).spec.parameters == tool(thorough).spec.parameters


@pytest.mark.parametrize("kind", PLAIN)
def test_the_quick_check_says_what_pydantic_says(kind):
    def quick(first: kind, third: int = 3): ...

    def thorough(first: Annotated[kind, "a note"], third: int = 3): ...

    tools = [tool(quick, name="t"), tool(thorough, name="t")]
    for arguments in [{}, {"other": 1}, *({"first": value} for value in VALUES)]:
        assert complaint(tools[0], arguments) == complaint(tools[1], arguments)
    assert "first: Field required" in complaint(tools[0], {})


def complaint(made, arguments):
    try:
        made.validate(arguments)
    except ToolError as error:
        return str(error)
    return None
