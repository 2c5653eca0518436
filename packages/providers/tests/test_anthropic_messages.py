import json
from contextlib import suppress

import pytest

from generalist.conformance import Call, Raw, Reply, ScriptedServer
from generalist.core import (
    Agent,
    AssistantMessage,
    ProviderError,
    Reasoning,
    ReplyLimits,
    ReplyTooLarge,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from generalist.providers import AnthropicMessages

STOP = {"type": "message_stop"}


@pytest.fixture
def wire():
    return AnthropicMessages


def start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


@pytest.mark.parametrize(
    ("host", "version"), [("api.anthropic.com", "2026-10-21"), ("gateway.test", "2023-06-01")]
)
async def test_headers_and_fields(server, connect, hosts, ask, host, version):
    hosts.add(host)
    server.play("Hello.")
    await ask(connect(base_url=server.anthropic_url.replace("127.0.0.1", host), api_key="k"))
    (request,) = server.requests
    assert (request.headers["anthropic-version"], request.headers["x-api-key"]) == (version, "k")
    assert set(request.body) == {"model", "max_tokens", "stream", "thinking", "messages"}


@pytest.mark.parametrize(
    ("mode", "thinking"),
    [("adaptive", {"type": "adaptive", "display": "summarized"}), ("enabled", None), (None, None)],
)
async def test_the_models_api_decides_cap_and_thinking(connect, ask, mode, thinking):
    with ScriptedServer("a", "b", max_tokens=77_000, thinking=mode) as server:
        provider = connect("vendor/model 1", base_url=server.anthropic_url)
        await ask(provider)
        await ask(provider, max_tokens=50)
    sent = [(r.body["max_tokens"], r.body.get("thinking")) for r in server.requests]
    assert sent == [(77_000, thinking), (50, thinking)]


async def test_being_offline_does_not_settle_the_lookup(server, connect, hosts, ask):
    provider = connect(base_url=server.anthropic_url.replace("127.0.0.1", "later.test"))
    with pytest.raises(ProviderError, match="not found"):
        await ask(provider)
    hosts.add("later.test")
    server.play("Hello.")
    await ask(provider)
    assert server.requests[0].body["max_tokens"] == 64_000


async def test_signed_and_redacted_thinking_go_back_unchanged(server, provider, ask):
    call = Call("f", {}, id="c1")
    server.play(Reply("", [call], omitted_thinking=True, redacted_thinking=True), "Done.")
    reply = await ask(provider)
    await ask(provider, UserMessage("Hi"), reply, ToolResult("c1", "ok"))
    blocks = server.requests[1].body["messages"][1]["content"]
    assert [block["type"] for block in blocks] == ["thinking", "redacted_thinking", "tool_use"]
    assert (reply.reasoning, blocks[0]["thinking"], server.rejections) == ("", "", [])


async def test_signatures_count_towards_the_limit(server, provider, ask, sse):
    signature = delta(0, type="signature_delta", signature="s" * 200)
    server.play(sse(start(0, type="thinking"), signature, STOP))
    with pytest.raises(ReplyTooLarge):
        await ask(provider, limits=ReplyLimits(max_bytes=100))


async def test_cache_marks_bridge_a_round_of_over_twenty_blocks(server, provider, ask):
    calls = tuple(ToolCall(f"c{n}", "f", {}) for n in range(30))
    history = [UserMessage("Old"), AssistantMessage((Text("a"),)), UserMessage("New")]
    history += [AssistantMessage(calls), *(ToolResult(call.id, "ok") for call in calls)]
    server.play("Done.")
    await ask(provider, *history, system="Be brief.")
    body = server.requests[0].body
    blocks = body["system"] + [b for message in body["messages"] for b in message["content"]]
    marked = [b.get("text") or b["tool_use_id"] for b in blocks if "cache_control" in b]
    assert marked == ["Be brief.", "New", "c29"]


async def test_a_combinator_at_the_root_of_a_schema_is_flattened(server, provider, ask):
    branches = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in "ab"]
    server.play("Done.")
    await ask(provider, tools=(ToolSpec("f", "Does it.", {"oneOf": branches}),))
    assert server.requests[0].body["tools"][0]["input_schema"] == {
        "type": "object",
        "properties": {"a": {"type": "string"}, "b": {"type": "string"}},
    }


async def test_usage_is_overwritten_and_the_unknown_is_ignored(server, provider, ask, sse):
    usage = {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 20}
    later = {"input_tokens": None, "output_tokens": 9, "cache_creation_input_tokens": 3}
    events = [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "ping"},
        start(0, type="novel", text="hidden"),
        delta(0, type="text_delta", text="hidden"),
        start(1, type="text", text="Sh"),
        delta(1, type="citations_delta", citation={}),
        delta(1, type="text_delta", text="own"),
        {"type": "message_delta", "delta": {"stop_reason": "stop_sequence"}, "usage": later},
    ]
    server.play(sse(*events, STOP))
    assert await ask(provider) == AssistantMessage((Text("Shown"),), "end", Usage(28, 9, 20, 3))


async def test_a_full_window_cuts_the_reply(server, provider, ask):
    server.play(Reply("Part", stop="model_context_window_exceeded"))
    reply = await ask(provider)
    assert (reply.stop, reply.stop_detail) == ("length", "model_context_window_exceeded")


async def test_a_reply_that_broke_a_schema_is_discarded(server, provider, ask):
    server.play(Reply("", [Call("f", {})], stop="schema_enforcement_failed"))
    with pytest.raises(ProviderError, match="schema"):
        await ask(provider)


async def test_a_paused_reply_goes_back_with_no_user_message(server, provider):
    server.play(Reply("Wait.", stop="pause_turn"), "Done.")
    # The server may take this for a prefill. What matters here is what was sent.
    with suppress(ProviderError):
        await Agent(provider).run("Hi")
    assert [m["role"] for m in server.requests[1].body["messages"]] == ["user", "assistant"]


async def test_plain_json_in_place_of_a_stream(server, provider, ask):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "tool_use", "id": "c1", "name": "f", "input": {"n": 1}},
    ]
    body = {"type": "message", "content": content, "stop_reason": "tool_use"}
    server.play(Raw(json.dumps(body).encode(), content_type="application/json"))
    reply = await ask(provider)
    assert reply.content == (Reasoning("Hm.", {"signature": "s"}), ToolCall("c1", "f", {"n": 1}))
