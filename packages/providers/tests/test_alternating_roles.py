"""No history makes a request that the templates of Mistral or Gemma would refuse."""

import base64
import io
import json
from itertools import pairwise

import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.conformance import Failure
from generalist.core import (
    AssistantMessage,
    Attachment,
    FencedProvider,
    Image,
    ProviderError,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    ToolsUnsupported,
    UserMessage,
)
from generalist.providers import AnthropicMessages, ChatCompletions, Responses

TOOLS = (ToolSpec("python", "Runs code.", {"type": "object"}),)
ROUND = (AssistantMessage((ToolCall("c", "python", {}),)), ToolResult("c", "ok"))
properties = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def picture():
    file = io.BytesIO()
    PIL.Image.new("RGB", (4, 4)).save(file, "PNG")
    return Image("plot.png", "image/png", base64.b64encode(file.getvalue()).decode())


@st.composite
def histories(draw):
    """Steps in any order. A step is one message, or a reply with all of its results."""
    steps = []
    for number in range(draw(st.integers(1, 7))):
        text = draw(st.sampled_from([f"<{number}>", f"<{number}>", "", " \n"]))
        images = draw(st.sampled_from([(), (), (picture(),)]))
        kind = draw(st.sampled_from(["user", "host", "answer", "calls"]))
        if kind in ("user", "host"):
            steps.append([UserMessage(text, kind, images=images)])
            continue
        ids = [f"c{number}{n}" for n in range(draw(st.integers(1, 2)) if kind == "calls" else 0)]
        calls = [ToolCall(id, "python", {"code": "1"}) for id in ids]
        outcome = draw(st.sampled_from(["ok", "error", "denied", "interrupted"]))
        stop = draw(st.sampled_from(["end", "length"]))
        reply = AssistantMessage((Reasoning("Hm."), Text(text), *calls), stop)
        steps.append([reply, *(ToolResult(id, f"<{id}>", outcome, images) for id in ids)])
    return steps


def turns(request):
    """The messages of a request, without the cache marks that move from one to the next."""
    plain = request.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"")
    body = json.loads(plain)
    return body.get("messages") or body["input"]


@pytest.mark.parametrize("wire", [ChatCompletions, Responses, AnthropicMessages])
@pytest.mark.parametrize(("model", "fenced"), [("devstral", False), ("gemma-3", True)])
@properties
@given(steps=histories())
async def test_every_request_alternates_and_extends(server, connect, ask, model, fenced, steps):
    provider = FencedProvider(connect(model)) if fenced else connect(model)
    history = []
    requests = []
    for step in steps:
        history += step
        server.play("Fine.")
        await ask(provider, *history, system="Be brief.", tools=TOOLS)
        requests.append(server.requests[-1])
    await provider.aclose()

    assert server.rejections == []
    sent = requests[-1].raw.decode()
    said = [message for message in history if message.text.strip()]
    assert all(message.text in sent for message in said)
    # The fenced format puts the host's notes before the prompt that they come with.
    in_order = [each for each in said if not (fenced and getattr(each, "author", "") == "host")]
    places = [sent.index(message.text) for message in in_order]
    assert places == sorted(places)
    # Only a last user message, which no reply has followed, can grow or give way.
    for old, new in pairwise(map(turns, requests)):
        settled = old[:-1] if old[-1].get("role") == "user" else old
        assert new[: len(settled)] == settled


@pytest.mark.parametrize("wire", [ChatCompletions])
class TestChatCompletions:
    async def test_notes_are_joined_to_the_prompt_in_order(self, server, provider, ask):
        server.play("Fine.")
        attached = UserMessage("", attachments=(Attachment("file", "a", "text"),))
        await ask(provider, UserMessage("Today", "host"), UserMessage("Hi"), attached)
        [message] = turns(server.requests[0])
        assert message["content"].startswith("<host-note>Today</host-note>\n\nHi\n\n")
        assert message["content"].endswith("text\n</file>")

    @pytest.mark.parametrize(
        ("model", "before"),
        [
            ("anthropic/claude", "tool"),
            ("Qwen3-8B", "tool"),
            ("mistralai/devstral", "assistant"),
            ("DeepSeek-Distill-Mistral", "assistant"),
            ("an-alias", "assistant"),
        ],
    )
    async def test_no_words_are_made_up_for_a_model_that_needs_none(
        self, server, connect, ask, model, before
    ):
        server.play("Fine.")
        await ask(connect(model, name="openrouter"), UserMessage("Hi"), *ROUND, UserMessage("No"))
        assert turns(server.requests[0])[-2]["role"] == before

    async def test_a_mistral_under_another_name_gets_short_ids(self, server, provider, ask):
        refusal = Failure(500, "Tool call IDs should be alphanumeric strings with length 9!")
        server.play(refusal, "Fine.", refusal)
        await ask(provider, UserMessage("Hi"), *ROUND)
        _, reply, result = turns(server.requests[1])
        assert reply["tool_calls"][0]["id"] == result["tool_call_id"]
        assert len(result["tool_call_id"]) == 9
        with pytest.raises(ProviderError, match="length 9"):
            await ask(provider, UserMessage("Hi"), *ROUND)
        assert len(server.requests) == 3

    async def test_a_template_without_results_has_no_native_tools(self, connect, ask):
        with pytest.raises(ToolsUnsupported, match="--tool-format fenced"):
            await ask(connect("gemma-3"), UserMessage("Hi"), *ROUND, system="Be brief.")

    @pytest.mark.parametrize(
        "refusal",
        [
            Failure(400, "System role not supported"),
            Failure(500, "Jinja Exception: Conversation roles must alternate user/assistant/..."),
        ],
    )
    async def test_a_template_without_a_system_role(self, server, provider, ask, refusal):
        server.play(refusal, "Fine.", "Fine.")
        for _ in range(2):
            await ask(provider, system="Be brief.")
            assert turns(server.requests[-1]) == [{"role": "user", "content": "Be brief.\n\nHi"}]
        assert len(server.requests) == 3
