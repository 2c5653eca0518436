"""Real servers: a private Ollama, a private llama.cpp, and each hosted vendor whose key is set."""

import os
import shutil
import time
from contextlib import aclosing
from pathlib import Path

import httpx
import pytest

from benchmarks.private_ollama import free_port, private_ollama, serving
from generalist.providers import KEYED_VENDORS, ProviderSettings, open_provider, suggested_models

HERE = Path(__file__).parent
# Read now, because no test finds a key in its environment.
KEYS = {
    vendor: {variable: os.environ[variable]}
    for vendor, (_, variable) in KEYED_VENDORS.items()
    if os.environ.get(variable)
}
LOCAL = ["ollama-chat", "ollama-responses", "ollama-messages", "llamacpp"]
SMALL, WINDOW = "smollm2-360m-tools", 2048


def pytest_report_header():
    absent = [variable for name, (_, variable) in KEYED_VENDORS.items() if name not in KEYS]
    return [
        f"hosted vendors to be tested: {', '.join(KEYS) or 'none'}",
        f"not tested, for want of: {', '.join(absent) or 'nothing'}",
    ]


def require_program(name, source):
    if not shutil.which(name):
        pytest.fail(
            f"`{name}` is not on PATH. Install it from {source}, "
            "or add the folder that holds it to PATH.",
            pytrace=False,
        )


@pytest.fixture(scope="session")
def ollama_server():
    require_program("ollama", "https://ollama.com/download")
    with private_ollama() as server:
        yield server


@pytest.fixture(scope="session")
def ollama(ollama_server):
    ollama_server.smollm2()
    return ollama_server


@pytest.fixture(scope="session")
def small_ollama(ollama_server):
    modelfile = (HERE / "tools.Modelfile").read_text() + f"PARAMETER num_ctx {WINDOW}\n"
    ollama_server.ensure(SMALL, "HuggingFaceTB/SmolLM2-360M-Instruct", modelfile, "q8_0")
    return ollama_server


@pytest.fixture(scope="session")
def llamacpp_url(small_ollama, tmp_path_factory):
    require_program("llama-server", "https://github.com/ggml-org/llama.cpp")
    port, log = free_port(), tmp_path_factory.mktemp("llamacpp") / "server.log"
    command = ["llama-server", "--model", small_ollama.weights(SMALL), "--alias", SMALL]
    command += ["--port", port, "--ctx-size", WINDOW, "--parallel", 1, "--threads", 1]
    command += ["--top-k", 1, "--jinja", "--chat-template-file", HERE / "tools.jinja"]
    url = f"http://127.0.0.1:{port}"
    with serving(list(map(str, command)), {"PATH": os.environ["PATH"]}, port, log):
        while httpx.get(f"{url}/health", trust_env=False).status_code == 503:
            time.sleep(0.1)
        yield url


@pytest.fixture
def open_real(request):
    def open_real(name):
        if name in KEYS:
            model = next(model for owner, model in suggested_models(KEYS[name]) if owner == name)
            return open_provider(name, model, KEYS[name])
        vendor, _, format = name.partition("-")
        if vendor == "llamacpp":
            url = request.getfixturevalue("llamacpp_url")
        else:
            url = request.getfixturevalue("small_ollama").url
        url += "" if format == "messages" else "/v1"
        settings = ProviderSettings(base_url=url, format=format or None)
        return open_provider(vendor, SMALL, {}, {vendor: settings})

    return open_real


@pytest.fixture(params=[*LOCAL, *KEYS])
async def provider(request, open_real):
    async with aclosing(open_real(request.param)) as provider:
        yield provider
