import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.core import (
    Agent,
    AlwaysAllow,
    AssistantMessage,
    FencedProvider,
    Gate,
    ReplyLimits,
    ReplyTooLarge,
    Request,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)

TOOLS = (ToolSpec("python", "Runs Python.", {}), ToolSpec("finish", "Ends it.", {}))


async def read(model, pieces, stop="end", **options):
    whole = AssistantMessage((Text("".join(pieces)),), stop)
    provider = FencedProvider(model([*map(TextDelta, pieces), whole]))
    request = Request("", (UserMessage("go"),), TOOLS, **options)
    *deltas, reply = [item async for item in provider.stream(request)]
    assert "".join(d.text for d in deltas if isinstance(d, TextDelta)) == reply.text
    return reply


@pytest.mark.parametrize(
    ("reply", "prose", "code"),
    [
        ("Look:\n```python\nx = 1\n```\nOutput: 7", "Look:\n", "x = 1"),
        ("```python\nx = 1\n```", "", "x = 1"),
        ("```Py\r\nx = 1\r\n```\r\n", "", "x = 1"),
        ("~~~python\nx = 1\n~~~", "", "x = 1"),
        ("1. Run:\n   ```python\n   if x:\n       y\n   ```", "1. Run:\n", "if x:\n    y"),
        ('```python\ns = """\n```\n"""\n```', "", 's = """\n```\n"""'),
        ("```python\n# it's '''\ns = '\"\"\"'\n```", "", "# it's '''\ns = '\"\"\"'"),
        ("````python\n```\n````", "", "```"),
        ("```sh\nls\n```\n```python\nx\n```\n```python\ny\n```", "```sh\nls\n```\n", "x"),
    ],
)
async def test_the_first_python_block_is_the_call_and_ends_the_reply(model, reply, prose, code):
    for pieces in ([reply], list(reply)):
        message = await read(model, pieces)
        assert message.text == prose
        assert [(c.name, c.arguments, c.malformed) for c in message.calls] == [
            ("python", {"code": code}, None)
        ]


@pytest.mark.parametrize(
    "reply",
    ["Use ```python blocks.", "```\nx = 1\n```", "````md\n```python\nx\n```\n````\n", "`x`\n``"],
)
async def test_anything_else_is_prose(model, reply):
    assert (await read(model, list(reply))).content == (Text(reply),)


@pytest.mark.parametrize("stop", ["end", "length"])
async def test_a_block_that_never_closes_is_not_fit_to_run(model, stop):
    assert (await read(model, ["```python\nrm('/tmp/a"], stop)).calls[0].malformed


async def test_another_tool_is_called_with_json(model):
    assert (await read(model, ['```finish\n{"a": 1}\n```'])).calls[0].arguments == {"a": 1}
    assert (await read(model, ["```finish\nnow\n```"])).calls[0].malformed


async def test_an_endless_block_meets_the_limit(model):
    with pytest.raises(ReplyTooLarge):
        await read(model, ["```python\n", *["x\n"] * 99], limits=ReplyLimits(max_bytes=50))


PIECES = st.sampled_from(["```", "`", "~~~", "python", "\n", "\r\n", " ", '"""', "'", "#", "x"])


@given(st.lists(PIECES, max_size=30))
def test_how_a_reply_is_split_changes_nothing(model, pieces):
    text = "".join(pieces)
    whole, *split = (asyncio.run(read(model, parts)) for parts in ([text], pieces, list(text)))
    assert split == [whole, whole]
    assert text.startswith(whole.text)
    assert whole.calls or whole.text == text


@pytest.mark.parametrize("allowed", [True, False])
async def test_the_call_passes_the_gate_and_history_goes_back_as_plain_text(model, allowed):
    def python(code: str) -> str:
        """Runs Python."""
        return "42"

    inner = model([TextDelta("```python\nprint(42)\n```\n"), asyncio.Event()], "It is 42.")
    agent = Agent(FencedProvider(inner), [python], gate=Gate(AlwaysAllow() if allowed else None))
    assert (await agent.run("go")).outcome == ("done" if allowed else "denied")
    if allowed:
        request = inner.requests[1]
        assert (request.tools, "Runs Python." in request.system) == ((), True)
        assert request.messages[1].text == "```python\nprint(42)\n```"
        assert request.messages[2] == UserMessage("Output:\n42")


async def test_a_reply_that_is_ended_at_its_fence_keeps_the_count_so_far(model):
    items = [Usage(9, 4, 5), TextDelta("```python\nx\n```\n"), Usage(9, 8), AssistantMessage(())]
    request = Request("", (UserMessage("go"),), TOOLS)
    *_, reply = [item async for item in FencedProvider(model(items)).stream(request)]
    assert reply.usage == Usage(9, 4, 5)


@pytest.mark.parametrize(("window", "told"), [(8_192, False), (8_193, True), (None, True)])
async def test_a_tiny_model_hears_of_no_functions_and_none_sees_host_tags(model, window, told):
    inner = model("Fine.")
    request = Request("", (UserMessage("Today is Friday.", "host"),), TOOLS)
    async for _ in FencedProvider(inner, window=window).stream(request):
        pass
    assert ("Runs Python." in inner.requests[0].system) == told
    assert "<host-note>" not in inner.requests[0].messages[0].model_text


async def sent_in_fences(model, *messages, **options):
    inner = model("Fine.")
    async for _ in FencedProvider(inner, **options).stream(Request("", messages, TOOLS)):
        pass
    return [message.text for message in inner.requests[0].messages]


async def test_a_small_model_gets_examples_and_then_its_task_after_each_result(model):
    *examples, note, prompt, _, result = await sent_in_fences(
        model,
        UserMessage("Count the {lines}."),
        UserMessage("Files: a.txt", "host"),
        AssistantMessage((ToolCall("1", "python", {"code": "run()"}),)),
        ToolResult("1", "oops\n[exit code 2]"),
        is_small=True,
    )
    assert "```python" in examples[1]
    assert "tools." not in "".join(examples), "these scripts have no functions"
    assert (note, prompt) == ("(From the program: Files: a.txt)", "Count the {lines}.")
    assert result.startswith("It failed:\noops")
    assert "The task: Count the {lines}." in result


async def test_native_calls_that_failed_are_not_there_to_be_copied(model):
    sent = await sent_in_fences(
        model,
        UserMessage("Go."),
        AssistantMessage((ToolCall("1", "tools.read_file", {"path": "a"}),)),
        ToolResult("1", "There is no such tool.", "error"),
        AssistantMessage((ToolCall("2", "python", {}, "not JSON"),)),
        ToolResult("2", "Not run.", "error"),
        AssistantMessage((ToolCall("3", "python", {"code": "1 / 0"}),)),
        ToolResult("3", "ZeroDivisionError", "error"),
    )
    assert sent == ["Go.", "```python\n1 / 0\n```", "It did not succeed:\nZeroDivisionError"]
