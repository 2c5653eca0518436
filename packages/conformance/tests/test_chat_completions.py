"""Chat Completions, as the `openai` SDK sees it."""

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from generalist.conformance import Call, Failure, Reply

USER = {"role": "user", "content": "Hello"}
FULL = Reply(
    "Two things to do.",
    [Call("first", {"path": "é.txt"}), Call("second", '{"broken": ', id="mine")],
    "Let me think.",
    input_tokens=100,
    output_tokens=7,
    cache_read_tokens=60,
)


def calling(*ids, arguments="{}"):
    function = {"name": "run", "arguments": arguments}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, content="done"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def tools(*names):
    return [{"type": "function", "function": {"name": name}} for name in names]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_full_reply(chat, streamed):
    api = chat(FULL)
    done = api.accumulate(stream_options={"include_usage": True}) if streamed else api.create()

    message = done.choices[0].message
    assert (message.content, message.reasoning_content) == (FULL.text, FULL.reasoning)
    assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [
        ("first", '{"path": "é.txt"}'),
        ("second", '{"broken": '),
    ]
    assert message.tool_calls[1].id == "mine"
    assert done.choices[0].finish_reason == "tool_calls"
    assert (done.usage.prompt_tokens, done.usage.completion_tokens) == (100, 7)
    assert done.usage.prompt_tokens_details.cached_tokens == 60


def test_replies_fit_the_sdk_types_and_usage_comes_last_if_asked_for(chat):
    api = chat(FULL, FULL, FULL)
    ChatCompletion.model_validate(api.create().to_dict())
    chunks = list(api.create(stream=True, stream_options={"include_usage": True}))

    *rest, last = (ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in chunks)
    assert (last.choices, last.usage.total_tokens) == ([], 107)
    assert not any(chunk.usage for chunk in [*rest, *api.create(stream=True)])


@pytest.mark.parametrize(
    ("stop", "reason"), [(None, "stop"), ("end", "stop"), ("length", "length"), ("new", "new")]
)
def test_finish_reasons(chat, stop, reason):
    *_, last = chat(Reply("text", stop=stop)).create(stream=True)
    assert last.choices[0].finish_reason == reason


def test_a_refusal_is_not_content(chat):
    message = chat(Reply("I will not do that.", stop="refusal")).accumulate().choices[0].message
    assert message.refusal == "I will not do that."
    assert not message.content


def test_a_failure_can_have_a_code(chat):
    with pytest.raises(openai.RateLimitError) as caught:
        chat(Failure(429, code="insufficient_quota")).create()
    assert caught.value.code == "insufficient_quota"


def test_calls_can_be_answered_in_any_order(chat):
    api = chat(Reply(calls=[Call("run", {})] * 2), "Done")
    message = api.create(tools=tools("run")).choices[0].message
    answers = [result(call.id) for call in reversed(message.tool_calls)]
    assert api.create([USER, message, *answers]).choices[0].message.content == "Done"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"messages": []}, "minimum length"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "robot"),
        ({"messages": [USER, calling("a")]}, "did not have response messages: a"),
        ({"messages": [USER, calling("a"), USER, result("a")]}, "did not have response"),
        ({"messages": [USER, result("a")]}, "must be a response"),
        ({"messages": [USER, calling("a"), result("a"), result("a")]}, "must be a response"),
        ({"messages": [USER, calling("a", "a"), result("a")]}, "unique"),
        ({"messages": [USER, calling("a" * 41), result("a" * 41)]}, "40 characters"),
        ({"messages": [USER, calling("a", arguments=""), result("a")]}, "invalid tool call arg"),
        ({"messages": [USER, calling("a", arguments={}), result("a")]}, "invalid tool call arg"),
        ({"messages": [USER, calling("a"), result("a", [{"type": "image_url"}])]}, "only hold"),
        ({"messages": [USER, calling(), USER]}, "empty array"),
        ({"messages": [USER, {"role": "assistant", "content": None}, USER]}, "got null"),
        ({"tools": []}, "empty array"),
        ({"tools": tools("a.b")}, "pattern"),
        ({"tools": tools("a" * 65)}, "pattern"),
        ({"tools": tools("a", "a")}, "unique"),
        ({"stream_options": {"include_usage": True}}, "only allowed when"),
        ({"max_tokens": 0}, "1 or more"),
        ({"max_completion_tokens": 64_001}, "too large"),
    ],
)
def test_what_is_refused(chat, options, reason):
    api = chat("unused")
    with pytest.raises(openai.BadRequestError, match=reason) as caught:
        api.create(**options)
    assert caught.value.type == "invalid_request_error"
    assert api.server.rejections == [caught.value.body["message"]]


def test_overflow(chat):
    api = chat("fits", context_window=100)
    with pytest.raises(openai.BadRequestError, match="maximum context length is 100") as caught:
        api.create([{"role": "user", "content": "long " * 100}])
    assert caught.value.code == "context_length_exceeded"
    assert list(api.pieces()) == ["fits"]
