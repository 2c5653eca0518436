import asyncio
import ssl
import subprocess
import sys

import pytest

from generalist.conformance import ScriptedServer
from generalist.core import ProviderError
from generalist.providers import ChatCompletions

ANSWER = (
    b'HTTP/1.1 200 OK\r\n\r\ndata: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: [DONE]\n\n'
)


@pytest.fixture
def wire():
    return ChatCompletions


async def answer_and_stay_open(reader, writer):
    try:
        await reader.read(1)
        writer.write(ANSWER)
        await reader.read()
    finally:
        writer.transport.abort()


async def test_a_refused_connection_is_retried_only_after_a_success(connect, ask):
    with ScriptedServer("Hello.") as server:
        reached, fresh = (connect(base_url=server.openai_url) for _ in range(2))
        await ask(reached)
        await reached.aclose()
    for provider, retryable in ((fresh, False), (reached, True)):
        with pytest.raises(ProviderError, match=r"connection refused.*Start the server") as caught:
            await ask(provider)
        assert caught.value.retryable is retryable


async def test_an_unknown_host(connect, ask):
    with pytest.raises(ProviderError, match="host name was not found"):
        await ask(connect(base_url="http://absent.test/v1"))


async def test_a_base_url_without_v1(server, connect, ask):
    with pytest.raises(ProviderError, match=f"as in {server.openai_url}"):
        await ask(connect(base_url=server.anthropic_url))


async def test_a_server_that_stays_open_after_the_end_marker(connect, ask):
    async with await asyncio.start_server(answer_and_stay_open, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        assert (await ask(connect(base_url=f"http://127.0.0.1:{port}"))).text == "Hi"
        await asyncio.sleep(0.05)


async def test_https_to_a_plain_server(connect, ask):
    async with await asyncio.start_server(answer_and_stay_open, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        with pytest.raises(ProviderError, match=r"TLS handshake failed.*http://"):
            await ask(connect(base_url=f"https://127.0.0.1:{port}"))
        await asyncio.sleep(0.05)


@pytest.mark.integration
async def test_a_certificate_must_be_trusted(connect, ask, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *command.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    async with await asyncio.start_server(answer_and_stay_open, "127.0.0.1", ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(ProviderError, match=r"not trusted.*SSL_CERT_FILE"):
            await ask(connect(base_url=url))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await ask(connect(base_url=url))).text == "Hi"
        await asyncio.sleep(0.05)


async def test_certificates_are_loaded_only_for_https(server, connect, ask, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    server.play("Hello.")
    assert (await ask(connect())).text == "Hello."
    with pytest.raises(ProviderError, match="unset SSL_CERT_FILE"):
        await ask(connect(base_url=server.openai_url.replace("http", "https")))


@pytest.mark.parametrize(
    ("host", "answer"),
    [
        ("far.test", "proxy"),
        ("near.test", "direct"),
        ("localhost", "direct"),
        ("127.0.0.1", "direct"),
    ],
)
async def test_proxy_variables(server, connect, hosts, ask, monkeypatch, host, answer):
    hosts.add(host)
    server.play("direct")
    with ScriptedServer("proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.anthropic_url)
        monkeypatch.setenv("NO_PROXY", "near.test")
        provider = connect(base_url=server.openai_url.replace("127.0.0.1", host))
        assert (await ask(provider)).text == answer


async def test_a_proxy_gets_its_password(server, connect, ask, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.anthropic_url.replace("//", "//me:hunter2@"))
    server.play("Hello.")
    await ask(connect(base_url="http://far.test/v1"))
    assert server.requests[0].headers["proxy-authorization"] == "Basic bWU6aHVudGVyMg=="


@pytest.mark.parametrize("scheme", ["http", "ftp", "socks5"])
async def test_a_broken_proxy_is_blamed(connect, ask, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@absent.test")
    with pytest.raises(ProviderError, match="ALL_PROXY") as caught:
        await ask(connect(base_url="http://far.test/v1"))
    assert "hunter2" not in str(caught.value)


def test_the_http_library_is_imported_only_with_the_first_request(server):
    server.play("Hello.")
    script = f"""
import asyncio, sys
from generalist.core import Agent
from generalist.providers import ChatCompletions
provider = ChatCompletions("m", base_url="{server.openai_url}")
assert "httpx2" not in sys.modules
async def main():
    async with Agent(provider) as agent:
        await agent.run("Hi")
asyncio.run(main())
print(sorted({{"httpx2", "httpx", "rich", "click"}} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-Werror", "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("['httpx2']\n", "")


def test_a_provider_works_in_one_event_loop_after_another(server):
    server.play("One.", "Two.")
    script = f"""
import asyncio
from generalist.core import Agent
from generalist.providers import open_provider
agent = Agent(open_provider("local", "m", {{"OPENAI_BASE_URL": "{server.openai_url}"}}))
print(asyncio.run(agent.run("Hi")).answer, asyncio.run(agent.run("Again")).answer)
asyncio.run(agent.aclose())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("One. Two.\n", "")
