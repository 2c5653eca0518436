import json
import os
import socket
from contextlib import AsyncExitStack

import pytest

from generalist.conformance import Raw, ScriptedServer
from generalist.core import Request, UserMessage
from generalist.providers import AnthropicMessages, ChatCompletions


@pytest.fixture(autouse=True)
def hosts(monkeypatch):
    """Stands in for DNS: only the names that a test adds here exist, and all are loopback."""
    known = {"127.0.0.1"}
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if (host.decode() if isinstance(host, bytes) else host) not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # With one such variable set, macOS does not fall back on the system's proxy.
    monkeypatch.setenv("NO_PROXY", "unused.test")
    return known


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
async def closing(server):
    async with AsyncExitStack() as stack:

        def close_later(provider):
            stack.push_async_callback(provider.aclose)
            return provider

        yield close_later


@pytest.fixture(params=[ChatCompletions, AnthropicMessages], ids=["chat", "anthropic"])
def wire(request):
    return request.param


@pytest.fixture
def connect(wire, server, closing):
    def connect(model="test-model", **options):
        defaults = {"base_url": server.openai_url, "api_key": "sk-secret-0123456789"}
        return closing(wire(model, **defaults | options))

    return connect


@pytest.fixture
def provider(connect):
    return connect()


@pytest.fixture(scope="session")
def stream():
    """All that a provider yields for one request."""

    async def stream(provider, *messages, system="", **options):
        request = Request(system, messages or (UserMessage("Hi"),), **options)
        return [item async for item in provider.stream(request)]

    return stream


@pytest.fixture(scope="session")
def ask(stream):
    """A provider's reply to one request."""

    async def ask(*arguments, **options):
        return (await stream(*arguments, **options))[-1]

    return ask


@pytest.fixture(scope="session")
def sse():
    """A response of these events. A string is sent as it is, and anything else as JSON."""

    def sse(*events, **options):
        data = (event if isinstance(event, str) else json.dumps(event) for event in events)
        return Raw("".join(f"data: {item}\n\n" for item in data).encode(), **options)

    return sse
