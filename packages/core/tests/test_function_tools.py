from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import Field

from generalist.core import (
    Agent,
    AlwaysAllow,
    ContextPolicy,
    Gate,
    ToolCall,
    ToolContext,
    ToolError,
    tool,
)


@pytest.fixture
def result_of(model):
    async def call(function, context_window=128_000, **arguments):
        provider = model(ToolCall("c", function.__name__, arguments), "Done.")
        gate = Gate(AlwaysAllow())
        await Agent(provider, [function], gate=gate, context=ContextPolicy(context_window)).run(
            "go"
        )
        return provider.requests[-1].messages[-1]

    return call


def test_the_spec_comes_from_the_signature_and_docstring():
    def plan(
        title: Annotated[str, Field(description="A name.")], json: Literal[1, 2] = 1
    ) -> list[str]:
        """Make a plan."""

    spec = tool(plan).spec
    assert (spec.name, spec.description, spec.returns) == ("plan", "Make a plan.", "list[str]")
    assert spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["title"],
        "properties": {
            "title": {"type": "string", "description": "A name."},
            "json": {"type": "integer", "enum": [1, 2], "default": 1},
        },
    }


async def test_arguments_arrive_typed_and_results_leave_as_json(result_of):
    async def next_year(day: date) -> dict[str, date]:
        return {"día": day.replace(year=day.year + 1)}

    assert (await result_of(next_year, day="2026-01-02")).text == '{"día": "2027-01-02"}'


@pytest.mark.parametrize(
    ("error", "text"), [(ToolError("No such city."), "No such city."), (KeyError(3), "KeyError: 3")]
)
async def test_a_failure_is_a_result(result_of, error, text):
    def fail() -> str:
        raise error

    result = await result_of(fail)
    assert (result.outcome, result.text) == ("error", text)


@pytest.mark.parametrize(("window", "limit"), [(128_000, 30_000), (8_000, 4_000)])
async def test_a_long_result_keeps_both_ends_within_a_share_of_the_window(result_of, window, limit):
    def long() -> str:
        return "head" + "語" * 100_000 + "tail"

    text = (await result_of(long, context_window=window)).text
    assert limit - 10 < len(text) <= limit
    assert (text[:4], text[-4:], "characters left out" in text) == ("head", "tail", True)


def test_mistakes_in_declaring_tools_are_caught_at_once(model):
    with pytest.raises(TypeError, match="by name"):
        tool(lambda *things: None, name="spread")
    with pytest.raises(ValueError, match="letters"):
        Agent(model(), [lambda: None])
    with pytest.raises(ValueError, match="Two tools"):
        Agent(model(), [tool(lambda: None, name="twin")] * 2)


async def test_a_remark_from_a_nested_call_reaches_the_model_once(result_of):
    def search(context: ToolContext) -> str:
        """Search."""
        context.remark("The search was cut.")
        return "many lines"

    async def script(context: ToolContext) -> str:
        """Search twice, and print only a count."""
        await context.call(tool(search), {})
        await context.call(tool(search), {})
        return "2"

    assert (await result_of(script)).text == "2\n[The search was cut.]"
