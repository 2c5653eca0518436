import asyncio
import json
from contextlib import aclosing
from itertools import pairwise

import pytest

from generalist.conformance import Call, Failure, Raw, Reply
from generalist.core import (
    Agent,
    AlwaysAllow,
    AssistantMessage,
    CallBegun,
    Gate,
    ProviderError,
    Reasoning,
    ReasoningDelta,
    ReplyDiscarded,
    ReplyLimits,
    ReplyTooLarge,
    Request,
    RetryPolicy,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def agent_for(provider):
    gate, retry = Gate(AlwaysAllow()), RetryPolicy(first_delay=0)
    return Agent(provider, [add], gate=gate, system="Be brief.", retry=retry)


def without_marks(value):
    if isinstance(value, dict):
        return {k: without_marks(v) for k, v in value.items() if k != "cache_control"}
    return [without_marks(item) for item in value] if isinstance(value, list) else value


async def test_a_reply_streams_its_parts_in_order(server, provider, stream):
    calls = [Call("add", {"a": 1, "b": "é\u2028😀"}, id="c1"), Call("add", {}, id="c2")]
    counts = {"input_tokens": 100, "output_tokens": 7, "cache_read_tokens": 60}
    server.play(Reply("Two\u2028sums 😀", calls, "Let me think.", fragment=3, **counts))
    *deltas, reply = await stream(provider)
    assert "".join(d.text for d in deltas if isinstance(d, TextDelta)) == "Two\u2028sums 😀"
    assert "".join(d.text for d in deltas if isinstance(d, ReasoningDelta)) == "Let me think."
    assert deltas[-2:] == [CallBegun("add"), CallBegun("add")]
    assert (reply.text, reply.reasoning, reply.stop) == ("Two\u2028sums 😀", "Let me think.", "end")
    assert reply.calls == (ToolCall("c1", "add", calls[0].arguments), ToolCall("c2", "add", {}))
    assert reply.usage == Usage(100, 7, 60, reply.usage.cache_write_tokens)


async def test_each_request_extends_the_last_on_one_connection(server, provider):
    sums = [Call("add", {"a": n, "b": n}) for n in range(3)]
    server.play(Reply("", sums, "Hm."), Reply("More.", sums[:1], "Hm?"), "Done.", Failure(400), "6")
    agent = agent_for(provider)
    assert (await agent.run("Add.")).outcome == "done"
    with pytest.raises(ProviderError):
        await agent.run("Again.")
    await agent.run("Please.")
    assert (server.rejections, server.connections) == ([], 1)
    bodies = [without_marks(request.body) for request in server.requests]
    *answered, failed, last = bodies
    for old, new in pairwise([*answered, failed]):
        assert new | {"messages": new["messages"][: len(old["messages"])]} == old
    assert last["messages"][:-1] == failed["messages"][:-1]
    assert b"Again.\\n\\nPlease." in server.requests[-1].raw


async def test_a_changed_history_is_encoded_afresh(server, provider, ask):
    server.play("a", "b")
    await ask(provider, UserMessage("first"))
    await ask(provider, UserMessage("second", "host"))
    assert b"first" not in server.requests[1].raw
    assert b"<host-note>second</host-note>" in server.requests[1].raw


async def test_a_stream_cut_inside_a_call_runs_nothing_and_is_retried(server, provider):
    server.play(Reply("", [Call("add", {"a": 1, "b": 2})], delta_chars=1, cut_after=8), "Fine.")
    agent, events = agent_for(provider), []
    await agent.run("Add.", events.append)
    assert ReplyDiscarded("failed") in events
    assert [message.text for message in agent.conversation.messages] == ["Add.", "Fine."]


async def test_a_stop_reason_is_enough_without_the_end_marker(server, provider, ask):
    server.play(Reply("Whole.", cut_after=-1))
    assert (await ask(provider)).text == "Whole."


async def test_a_call_is_announced_before_its_arguments_and_closing_hangs_up(server, provider):
    server.play(Reply("", [Call("add", {"a": "x" * 200})], stall_after=6))
    async with aclosing(provider.stream(Request("", (UserMessage("Hi"),)))) as items:
        assert await anext(items) == CallBegun("add")
    await asyncio.to_thread(server.wait_for_hangup)
    assert server.requests[0].hung_up


async def test_cancelling_hangs_up_and_leaves_the_provider_usable(server, provider, ask):
    server.play(Reply("Slow " * 20, stall_after=4), "Quick.")
    agent, started = agent_for(provider), asyncio.Event()
    turn = asyncio.create_task(agent.run("Hi", lambda e: type(e) is TextDelta and started.set()))
    await started.wait()
    turn.cancel()
    await asyncio.to_thread(server.wait_for_hangup)
    await asyncio.wait([turn])
    assert turn.cancelled()
    assert (await ask(provider)).text == "Quick."


async def test_a_silent_stream_times_out(server, connect, ask):
    server.play(Reply("Slow " * 20, stall_after=4))
    with pytest.raises(ProviderError, match=r"sent nothing for 0\.2 s") as caught:
        await ask(connect(silence_timeout=0.2))
    assert caught.value.retryable


@pytest.mark.parametrize(
    ("sent", "stop", "detail"), [("length", "length", ""), ("novel", "other", "novel")]
)
async def test_stop_reasons(server, provider, ask, sent, stop, detail):
    server.play(Reply("Text", stop=sent))
    reply = await ask(provider)
    assert (reply.stop, reply.stop_detail) == (stop, detail)


async def test_a_refusal_keeps_no_output(server, provider, ask):
    server.play(Reply("No.", stop="refusal"))
    reply = await ask(provider)
    assert (reply.stop, reply.content) == ("refusal", ())
    assert reply.stop_detail


@pytest.mark.parametrize(
    "arguments",
    [
        '{"a": 1',
        "[1]",
        "null",
        '{"a": NaN}',
        '{"a": [1e999]}',
        '{"a": %s}' % ("9" * 5000),
        '{"a": %s}' % ("[" * 200 + "]" * 200),
        '{"a": ' + "[" * 100_000,
    ],
    ids=lambda text: text[:12],
)
async def test_unreadable_arguments_never_run_and_history_stays_valid(server, provider, arguments):
    server.play(Reply("", [Call("add", arguments)], delta_chars=5000), "Sorry.")
    agent = agent_for(provider)
    await agent.run("Add.")
    assert agent.conversation.messages[2].text.startswith("Not run: the arguments ")
    assert server.rejections == []


async def test_any_history_can_be_sent(server, provider, ask):
    ids = ["functions.python:0", "functions:python.0", "x" * 200, "\ud800"]
    calls = [ToolCall(id, "tools.bash", {"n": float("nan"), "s": "\udc00"}) for id in ids]
    history = [
        UserMessage("Lone \ud83d"),
        AssistantMessage((Reasoning("unsigned"), Text(" \n"), *calls)),
        *(ToolResult(id, "No.", "error") for id in ids),
        AssistantMessage(()),
        UserMessage("  "),
        AssistantMessage((Reasoning("alone", {"signature": "s"}), Text(""))),
        UserMessage("Go on."),
    ]
    server.play("Fine.")
    assert (await ask(provider, *history, system=" ")).text == "Fine."
    (request,) = server.requests
    assert [m["role"] for m in request.body["messages"]].count("assistant") == 2
    assert not any(word in request.raw for word in (b"unsigned", b"system", b"NaN"))


async def test_a_tool_name_that_no_api_takes_is_mapped_both_ways(server, provider, stream):
    def call_it(request):
        (tool,) = request.body["tools"]
        return Reply("", [Call(tool.get("function", tool)["name"], {})])

    server.play(call_it)
    name = "server." + "long" * 40
    begun, reply = await stream(provider, tools=(ToolSpec(name, "Does it.", {}),))
    assert begun.name == reply.calls[0].name == name


@pytest.mark.parametrize(
    ("reply", "unit"),
    [
        ({"text": "é" * 600}, "bytes"),
        ({"reasoning": "x" * 2000}, "bytes"),
        ({"calls": [Call("add", {"a": "x" * 2000})]}, "bytes"),
        ({"calls": [Call("add", {})] * 9}, "tool calls"),
        ({"text": "a", "reasoning": "b", "calls": [Call("add", {})] * 3}, "content blocks"),
    ],
)
async def test_limits_hold_while_the_stream_is_still_open(server, provider, ask, reply, unit):
    server.play(Reply(**reply, stall_after=-1))
    with pytest.raises(ReplyTooLarge, match=unit):
        await ask(provider, limits=ReplyLimits(max_bytes=1000, max_blocks=4, max_calls=3))


@pytest.mark.parametrize("unit", [b"data: x", b"data: x\n", b": alive\n\n", b"data: {}\n\n", b"["])
async def test_framing_is_bounded(server, provider, ask, unit):
    server.play(Raw(unit * (1_200_000 // len(unit))))
    with pytest.raises(ReplyTooLarge, match="added nothing"):
        await ask(provider, limits=ReplyLimits(max_bytes=1000))


async def test_a_flood_of_tiny_deltas_becomes_few_events(server, provider, stream, sse):
    chat = {"choices": [{"delta": {"content": "x"}}]}
    delta = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "x"}}
    start = {"type": "content_block_start", "content_block": {"type": "text"}}
    end = "[DONE]" if provider.name == "openai" else json.dumps({"type": "message_stop"})
    server.play(sse(start, *[chat | delta] * 30_000, end))
    *deltas, reply = await stream(provider)
    assert "".join(delta.text for delta in deltas) == reply.text == "x" * 30_000
    assert len(deltas) < 3_000
