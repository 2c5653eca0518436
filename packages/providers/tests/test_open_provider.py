import anyio
import pytest

from generalist.conformance import Failure
from generalist.core import ConfigError, ProviderError
from generalist.providers import PROVIDER_NAMES, open_provider

KEYS = {"OPENROUTER_API_KEY": "r", "ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}


@pytest.mark.parametrize(
    ("name", "environment", "chosen"),
    [
        (None, KEYS, ("openrouter", "moonshotai/kimi-k3")),
        (None, KEYS | {"OPENROUTER_API_KEY": " "}, ("anthropic", "claude-opus-5-6")),
        (None, {"OPENAI_API_KEY": "o"}, ("openai", "gpt-5.4")),
        (None, {"OPENAI_BASE_URL": "http://host.test/v1"}, ("openai", "gpt-5.4")),
        ("Local", {}, ("local", "qwen3.8:27b-mlx")),
    ],
)
def test_choosing(name, environment, chosen):
    provider = open_provider(name, None, environment)
    assert (provider.name, provider.model) == chosen


@pytest.mark.parametrize("ending", ["/v1", "/v1//"])
@pytest.mark.parametrize("name", PROVIDER_NAMES)
async def test_redirecting(server, closing, ask, name, ending):
    prefix = "OPENAI" if name == "local" else name.upper()
    environment = {f"{prefix}_BASE_URL": server.anthropic_url + ending}
    server.play("Hello.")
    await ask(closing(open_provider(name, "m", environment | {f"{prefix}_API_KEY": "mine\r\n"})))
    (request,) = server.requests
    assert request.body["model"] == "m"
    assert {"mine", "Bearer mine"} & set(request.headers.values())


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
        ("acme\n", KEYS, "anthropic, local, openai, openrouter"),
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
