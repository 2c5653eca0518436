"""A tool goes under another name where its own is reserved, and nobody else sees that name."""

import json

import pytest

from generalist.conformance import Call, Failure, Reply, ScriptedServer
from generalist.core import CallBegun, ProviderError, ToolResult, ToolSpec, UserMessage
from generalist.providers import AnthropicMessages, ChatCompletions, Responses

PYTHON = ToolSpec("python", "Runs code.", {"type": "object"})
RESERVED = "The function name '{}' is reserved for use by this model. Please use another."


@pytest.fixture(params=[ChatCompletions, Responses], ids=["chat", "responses"])
def wire(request):
    return request.param


def offered(request):
    return [tool.get("function", tool)["name"] for tool in request.body["tools"]]


@pytest.mark.parametrize(
    ("provider", "host", "model", "name"),
    [
        ("openai", "api.openai.com", "ft:mine", "run_python"),
        ("openrouter", "openrouter.ai", "openrouter/auto", "run_python"),
        ("azure", "team.openai.azure.com", "production", "run_python"),
        ("litellm", "127.0.0.1", "smart", "run_python"),
        ("local", "127.0.0.1", "gpt-5.6", "run_python"),
        ("local", "127.0.0.1", "openai/o4-mini", "run_python"),
        ("local", "gateway.example.com", "smart", "run_python"),
        ("local", "127.0.0.1", "my-finetune", "python"),
        ("openai", "127.0.0.1", "Qwen3-8B", "python"),
        ("deepseek", "api.deepseek.com", "deepseek-v4-pro", "python"),
    ],
)
async def test_the_name_in_the_first_request(
    server, connect, hosts, ask, provider, host, model, name
):
    hosts.add(host)
    server.play("Fine.")
    url = server.openai_url.replace("127.0.0.1", host)
    await ask(connect(model, name=provider, base_url=url), tools=(PYTHON,))
    assert [offered(request) for request in server.requests] == [[name]]


@pytest.mark.parametrize("called", ["run_python", "python"])
async def test_calls_come_back_under_the_real_name(server, connect, stream, ask, called):
    provider = connect("gpt-5.6")
    server.play(Reply(calls=[Call(called, {}, "c1")]), "Done.", "Summed up.")
    begun, reply = await stream(provider, tools=(PYTHON,))
    assert (begun, reply.calls[0].name) == (CallBegun("python"), "python")

    for tools in ((PYTHON,), ()):
        await ask(provider, UserMessage("Hi"), reply, ToolResult("c1", "ok"), tools=tools)
        assert b'"name":"python"' not in server.requests[-1].raw
        assert b'"name":"run_python"' in server.requests[-1].raw


async def test_other_names_pass_unchanged(server, connect, ask):
    names = ["functions.run_python", "run_python<|channel|>commentary", "bash"]
    server.play(Reply(calls=[Call(name, {}) for name in names]))
    reply = await ask(connect("gpt-5.6"), tools=(PYTHON,))
    assert [call.name for call in reply.calls] == names


async def test_a_users_tool_keeps_the_substitutes_name(server, connect, ask):
    server.play(Reply(calls=[Call("run_python", {}), Call("run_python_2", {})]))
    own = ToolSpec("run_python", "Mine.", {})
    reply = await ask(connect("gpt-5.6"), tools=(PYTHON, own))
    assert offered(server.requests[0]) == ["run_python_2", "run_python"]
    assert [call.name for call in reply.calls] == ["run_python", "python"]


async def test_a_hidden_openai_model_refuses_only_once(wire, closing, ask):
    calling = Reply(calls=[Call("run_python", {})])
    with ScriptedServer(calling, "Done.", vendor="openai", thinking=None) as proxy:
        provider = closing(wire("smart", base_url=proxy.openai_url, name="local"))
        assert (await ask(provider, tools=(PYTHON,))).calls[0].name == "python"
        await ask(provider, tools=(PYTHON,))
    assert list(map(offered, proxy.requests)) == [["python"], ["run_python"], ["run_python"]]


@pytest.mark.parametrize("wire", [ChatCompletions, Responses, AnthropicMessages])
@pytest.mark.parametrize(
    "refusal",
    [
        Failure(400, RESERVED.format("browser")),
        Failure(400, "Invalid Value: 'tools'. Function 'browser.browser' is reserved for use"),
        Failure(500, "BadRequestError: " + repr(json.dumps({"m": RESERVED.format("browser")}))),
    ],
)
async def test_any_refused_name_is_replaced(server, provider, ask, refusal):
    server.play(refusal, Reply(calls=[Call("run_browser", {})]))
    reply = await ask(provider, tools=(ToolSpec("browser", "Browses.", {}),))
    assert (offered(server.requests[1]), reply.calls[0].name) == (["run_browser"], "browser")


@pytest.mark.parametrize("name", ["python", "run_python", "unheard_of"])
async def test_a_refusal_that_renaming_cannot_mend_is_raised(server, connect, ask, name):
    server.play(Failure(400, RESERVED.format(name)))
    with pytest.raises(ProviderError, match="is reserved"):
        await ask(connect("gpt-5.6"), tools=(PYTHON,))
    assert len(server.requests) == 1
