import anyio
import pytest

from generalist.conformance import Failure
from generalist.core import ConfigError, ProviderError
from generalist.providers import (
    KEYED_VENDORS,
    PROVIDER_NAMES,
    ProviderSettings,
    open_provider,
    suggested_models,
)

KEYS = {"OPENROUTER_API_KEY": "r", "ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}


@pytest.mark.parametrize(
    ("name", "environment", "chosen"),
    [
        (None, KEYS, ("openrouter", "moonshotai/kimi-k3")),
        (None, KEYS | {"OPENROUTER_API_KEY": " "}, ("anthropic", "claude-opus-5-6")),
        (None, {"OPENAI_API_KEY": "o", "GROQ_API_KEY": "g"}, ("openai", "gpt-6.3-astra")),
        (None, {"MOONSHOT_API_KEY": "k", "GEMINI_API_KEY": "g"}, ("gemini", "gemini-3.8-flash")),
        (None, {"GROQ_API_KEY": "g", "OPENAI_BASE_URL": "http://a.test"}, ("openai", "gpt-5.4")),
        (None, {"OPENAI_BASE_URL": "http://host.test/v1"}, ("openai", "gpt-5.4")),
        ("Local", {}, ("local", "qwen3.8:27b-mlx")),
    ],
)
def test_choosing(name, environment, chosen):
    provider = open_provider(name, None, environment)
    assert (provider.name, provider.model) == chosen


@pytest.mark.parametrize("ending", ["/v1", "/v1//"])
@pytest.mark.parametrize("name", [name for name in PROVIDER_NAMES if name != "chatgpt"])
async def test_redirecting(server, closing, ask, name, ending):
    prefix = "OPENAI" if name == "local" else name.upper()
    environment = {f"{prefix}_BASE_URL": server.anthropic_url + ending}
    server.play("Hello.")
    others = {variable: "theirs" for _, variable in KEYED_VENDORS.values()}
    own = {KEYED_VENDORS[name][1] if name in KEYED_VENDORS else f"{prefix}_API_KEY": "mine\r\n"}
    await ask(closing(open_provider(name, "m", environment | others | own)))
    (request,) = server.requests
    assert request.body["model"] == "m"
    assert {"mine", "Bearer mine"} & set(request.headers.values())
    assert "theirs" not in str(request.headers)


async def test_the_default_local_server_never_gets_the_openai_key(
    server, closing, ask, monkeypatch
):
    port = int(server.anthropic_url.rpartition(":")[2])
    connect_tcp = anyio.connect_tcp
    monkeypatch.setattr(anyio, "connect_tcp", lambda **_: connect_tcp("127.0.0.1", port))
    server.play("Hello.")
    await ask(closing(open_provider("local", None, KEYS)))
    (request,) = server.requests
    assert request.headers["host"] == "localhost:11434"
    assert "authorization" not in request.headers


async def test_a_rejected_key_is_named_by_its_variable(server, closing, ask):
    server.play(Failure(401))
    environment = KEYS | {"OPENROUTER_BASE_URL": server.openai_url}
    with pytest.raises(ProviderError, match="Set OPENROUTER_API_KEY"):
        await ask(closing(open_provider(None, None, environment)))


@pytest.mark.parametrize(
    ("name", "environment", "words"),
    [
        (None, {}, r"\.generalist\.env.*--local"),
        ("anthropic", {}, r"ANTHROPIC_API_KEY.*\.generalist\.env"),
        ("openai", {}, "OPENAI_API_KEY"),
        ("acme\n", KEYS, "anthropic, chatgpt, deepseek, .*vllm"),
        ("openai", {"OPENAI_API_KEY": "hunter2\nx"}, "OPENAI_API_KEY holds"),
        ("openai", {"OPENAI_API_KEY": "“hunter2”"}, "OPENAI_API_KEY holds"),
        *(
            ("local", {"OPENAI_BASE_URL": url}, "^OPENAI_BASE_URL")
            for url in (
                *("localhost:11434", "ftp://a.test", "http://", "http://a.test:x", "http://[::1"),
                *("http://a b/", "http://a..test", "http://a\n.test", "http://me:hunter2@a.test"),
            )
        ),
    ],
)
def test_bad_configuration(name, environment, words):
    with pytest.raises(ConfigError, match=words) as caught:
        open_provider(name, None, environment)
    assert str(caught.value).isprintable()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "route"), [("api.openai.com", "/v1/responses"), ("a.test", "/v1/chat/completions")]
)
async def test_only_openai_itself_gets_responses(server, closing, hosts, ask, host, route):
    hosts.add(host)
    server.play("Hello.")
    url = server.openai_url.replace("127.0.0.1", host)
    await ask(closing(open_provider("openai", "m", KEYS | {"OPENAI_BASE_URL": url})))
    assert server.requests[0].path == route


@pytest.mark.parametrize(
    ("name", "variable"), [("ollama", "OLLAMA_HOST"), ("local", "LOCAL_BASE_URL")]
)
async def test_local_servers_get_no_other_key(server, closing, ask, name, variable):
    server.play("Hello.")
    url = server.anthropic_url if name == "ollama" else server.openai_url
    await ask(closing(open_provider(name, "m", KEYS | {variable: url})))
    assert "authorization" not in server.requests[0].headers


@pytest.mark.parametrize(
    ("format", "route"),
    [(None, "/v1/chat/completions"), ("messages", "/v1/messages"), ("responses", "/v1/responses")],
)
async def test_a_provider_of_ones_own(server, closing, ask, format, route):
    table = ProviderSettings(
        base_url=server.openai_url,
        api_key_env="WORK_KEY",
        headers={"X-Team": "id=${TEAM}", "User-Agent": "ours"},
        format=format,
        model="big",
    )
    environment = KEYS | {"WORK_KEY": "work-key", "TEAM": "hunter2hunter2"}
    provider = closing(open_provider("work", None, environment, {"Work": table}))
    server.play(Failure(400, "No team hunter2hunter2 for work-key"))
    with pytest.raises(ProviderError, match=r"No team \[redacted\] for \[redacted\]"):
        await ask(provider)
    (request,) = server.requests
    assert (request.path, request.body["model"]) == (route, "big")
    assert request.headers["x-team"] == "id=hunter2hunter2"
    assert request.headers["user-agent"] == "ours"
    assert ("work", "big") in suggested_models(environment, {"work": table})
    assert ("work", "big") not in suggested_models(KEYS, {"work": table})


async def test_a_variable_outranks_the_table_which_outranks_the_record(server, closing, ask):
    table = ProviderSettings(base_url="http://a.test", api_key_env="MINE", model="own")
    environment = {"MINE": "k", "GROQ_BASE_URL": server.openai_url}
    provider = closing(open_provider(None, None, environment, {"groq": table}))
    server.play("Hello.")
    await ask(provider)
    assert (provider.name, server.requests[0].body["model"]) == ("groq", "own")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"base_url": None}, "has no base_url"),
        ({"base_url": "hunter2"}, r"base_url in \[providers.work\]"),
        ({"model": None}, "--model"),
        ({"api_key_env": "UNSET"}, "Set UNSET"),
        ({"api_key_env": "sk-hunter2"}, "name of a variable"),
        ({"api_key_env": "gsk_hunter2" + "aB1" * 9}, "name of a variable"),
        ({"headers": {"X-A": "hunter2 ${UNSET}"}}, "UNSET"),
        ({"headers": {"X-A": "hunter2\r\nX-B: b"}}, "X-A .* line break"),
        ({"headers": {"X-A": "${LINES}"}}, "X-A .* line break"),
        ({"headers": {"X-A: hunter2": ""}}, "name that HTTP does not allow"),
        ({"headers": {"Content-Length": "1"}}, "set by HTTP itself"),
    ],
)
def test_a_bad_table(fields, words):
    table = ProviderSettings(**{"base_url": "http://a.test", "model": "m"} | fields)
    with pytest.raises(ConfigError, match=words) as caught:
        open_provider("work", None, {"LINES": "hunter2\nx"}, {"work": table})
    assert "hunter2" not in str(caught.value)


def test_only_vendors_that_lack_no_key_are_suggested():
    assert {name for name, _ in suggested_models({"GROQ_API_KEY": "g"})} == {"groq", "local"}
