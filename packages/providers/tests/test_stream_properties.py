import copy
import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.conformance import Raw
from generalist.core import AssistantMessage, ProviderError, ToolCall, ToolResult, UserMessage

TEXT = "é\u2028\u0085😀 data: end"
CALL = {"index": 0, "id": "c1", "function": {"name": "f", "arguments": '{"n":'}}
DETAIL = {"type": "reasoning.text", "index": 0, "text": "Hm."}
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "."}]}
EXTRA = {"google": {"thought_signature": "sig"}}
EVENTS = {
    "openai": [
        {"choices": [{"delta": {"reasoning": "Hm", "reasoning_details": [DETAIL]}}]},
        {"choices": [{"delta": {"content": [THINKING], "extra_content": EXTRA}}]},
        {"choices": [{"delta": {"content": TEXT, "tool_calls": [CALL]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "extra_content": EXTRA}]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "1}"}}]}}]},
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2}},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        *(
            {"type": f"content_block_{step}", "index": index, key: value}
            for index, block, delta in [
                (0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "Hm."}),
                (1, {"type": "text", "text": ""}, {"type": "text_delta", "text": TEXT}),
                (
                    2,
                    {"type": "tool_use", "id": "c1", "name": "f", "input": {}},
                    {"type": "input_json_delta", "partial_json": '{"n":1}'},
                ),
            ]
            for step, key, value in [("start", "content_block", block), ("delta", "delta", delta)]
        ),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ],
}
KEYS = st.sampled_from(["error", "message", "type", "code", "text", "x"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
one_server = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def encode(events, newline="\n", space=" ", indent=None):
    lines = [": keep alive", "", "event: novel", "data: not JSON", ""]
    for event in events:
        text = json.dumps(event, ensure_ascii=False, indent=indent)
        lines += [*(f"data:{space}{line}" for line in text.split("\n")), ""]
    return newline.join([*lines, ""]).encode()


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def assert_whole(reply):
    assert (reply.reasoning, reply.text) == ("Hm.", TEXT)
    assert [replace(call, opaque=None) for call in reply.calls] == [ToolCall("c1", "f", {"n": 1})]


@pytest.fixture
def outcome(server, provider, ask):
    async def outcome(body, **options):
        server.play(Raw(body, **options))
        try:
            return await ask(provider)
        except ProviderError as error:
            return error

    return outcome


@one_server
@given(
    fragment=st.integers(1, 200),
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    newline=st.sampled_from(["\n", "\r", "\r\n"]),
    space=st.sampled_from(["", " "]),
    indent=st.sampled_from([None, 0]),
)
async def test_any_framing_reads_alike(provider, outcome, fragment, bom, newline, space, indent):
    body = bom + encode(EVENTS[provider.name], newline, space, indent)
    assert_whole(await outcome(body, fragment=fragment))


@pytest.mark.parametrize("fragment", [None, 7])
async def test_a_reply_that_is_not_utf_8_is_an_error(provider, outcome, fragment):
    body = encode(EVENTS[provider.name])
    damaged = body.replace("é".encode(), b"\xe9")
    assert "malformed reply" in str(await outcome(damaged, fragment=fragment))


@one_server
@given(data=st.data())
async def test_a_stream_cut_anywhere_is_whole_or_retried(provider, outcome, data):
    body = encode(EVENTS[provider.name])
    result = await outcome(body[: data.draw(st.integers(0, len(body)))])
    if isinstance(result, ProviderError):
        assert result.retryable
    else:
        assert_whole(result)


@one_server
@given(data=st.data(), junk=st.binary(max_size=3))
async def test_changed_bytes_give_a_reply_or_a_typed_error(provider, outcome, data, junk):
    body = encode(EVENTS[provider.name])
    at = data.draw(st.integers(0, len(body)))
    result = await outcome(body[:at] + junk + body[at + 1 :])
    assert isinstance(result, AssistantMessage) or str(result).isprintable()


@settings(one_server, max_examples=300)
@given(data=st.data(), value=VALUES)
async def test_changed_values_give_a_typed_error_or_a_reply_that_can_go_back(
    server, provider, ask, outcome, data, value
):
    events = copy.deepcopy(EVENTS[provider.name])
    spots = list(places(events))
    parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    parent[key] = value
    reply = await outcome(encode(events))
    if isinstance(reply, AssistantMessage):
        server.play("Fine.")
        results = [ToolResult(call.id, "ok") for call in reply.calls]
        history = [UserMessage("Hi"), reply, *results, UserMessage("And?")]
        assert (await ask(provider, *history)).text == "Fine."


def piece_event(provider, kind, text):
    if provider.name == "openai":
        key = "content" if kind == "text" else "reasoning_content"
        return {"choices": [{"delta": {"role": "assistant", key: text}}]}
    delta = {"type": f"{kind}_delta", kind: text}
    return {"type": "content_block_delta", "index": int(kind == "text"), "delta": delta}


def stream_of(provider, pieces):
    """Blocks for reasoning and text, these events in them, and the end of the reply."""
    if provider.name == "openai":
        return [*pieces, {"choices": [{"delta": {}, "finish_reason": "stop"}]}]
    start, thinking, _, text, *_ = EVENTS["anthropic"]
    stop = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    return [start, thinking, text, *pieces, stop, {"type": "message_stop"}]


AWKWARD = st.sampled_from(["", "a", "é😀", '"', "\\", "\n\n", '"}}]}', '"content":"', "data: {"])


@one_server
@given(pieces=st.lists(st.tuples(st.sampled_from(["thinking", "text"]), AWKWARD), max_size=12))
async def test_a_burst_of_deltas_loses_and_repeats_nothing(provider, ask, server, sse, pieces):
    events = [piece_event(provider, kind, text) for kind, text in [("text", "A"), *pieces]]
    server.play(sse(*stream_of(provider, events)))
    reply = await ask(provider)
    assert reply.text == "A" + "".join(text for kind, text in pieces if kind == "text")
    assert reply.reasoning == "".join(text for kind, text in pieces if kind == "thinking")


async def test_what_differs_within_a_burst_is_not_passed_over(provider, ask, server, sse):
    usual = piece_event(provider, "text", "a")
    failing = usual | {"error": {"message": "it broke"}}
    server.play(sse(*stream_of(provider, [usual, usual, usual, failing, usual])))
    with pytest.raises(ProviderError, match="it broke"):
        await ask(provider)
    bad_escape = json.dumps(usual).replace('"a"', '"\\q"')
    server.play(sse(*stream_of(provider, [usual, usual, usual, bad_escape, usual])))
    with pytest.raises(ProviderError, match="malformed"):
        await ask(provider)
