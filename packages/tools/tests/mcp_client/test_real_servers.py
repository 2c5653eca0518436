"""The protocol's own servers and conformance scenarios, from npm."""

import asyncio
import base64
import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from PIL import Image

from generalist.core import ToolError

pytestmark = pytest.mark.integration

# Later releases of the conformance suite need Node 22.
PINNED = {
    "server-everything": "2026.8.31",
    "server-filesystem": "2026.8.31",
    "conformance": "0.1.13",
}
# docs/mcp.md says why five of its scenarios are not here.
SCENARIOS = [
    "initialize",
    "tools_call",
    "sse-retry",
    "auth/metadata-default",
    "auth/metadata-var1",
    "auth/scope-from-www-authenticate",
    "auth/scope-from-scopes-supported",
    "auth/scope-omitted-when-undefined",
    "auth/scope-step-up",
    "auth/scope-retry-limit",
    "auth/token-endpoint-auth-basic",
    "auth/token-endpoint-auth-post",
    "auth/token-endpoint-auth-none",
    "auth/resource-mismatch",
    "auth/pre-registration",
    "auth/2025-03-26-oauth-metadata-backcompat",
    "auth/2025-03-26-oauth-endpoint-fallback",
    "auth/client-credentials-basic",
]
MUST_NOT_CONNECT = ["auth/scope-retry-limit", "auth/resource-mismatch"]


@pytest.fixture(scope="session")
def programs():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "generalist-tests" / f"mcp-{'-'.join(PINNED.values())}"
    if not (folder / "installed").exists():
        draft = folder.with_name(f"{folder.name}.{os.getpid()}")  # Workers may install at once.
        packages = [f"@modelcontextprotocol/{name}@{version}" for name, version in PINNED.items()]
        flags = ["--prefix", draft, "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", *flags, *packages], check=True)
        (draft / "installed").touch()
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
    return folder / "node_modules" / ".bin"


async def test_the_everything_server(connected, programs):
    bench = await connected({"all": {"command": str(programs / "mcp-server-everything")}})
    assert await bench.call("all_echo", message="héllo") == "Echo: héllo"
    assert "5" in await bench.call("all_get_sum", a=2, b=3)
    weather = await bench.call("all_get_structured_content", location="Chicago")
    assert isinstance(weather["temperature"], int)
    await bench.call("all_get_tiny_image")
    with Image.open(io.BytesIO(base64.b64decode(bench.images[0].data))) as picture:
        picture.verify()
    assert "demo://" in await bench.call("all_get_resource_links", count=2)
    first, *_ = await bench.call("all_list_resources")
    assert (await bench.call("all_read_resource", uri=first["uri"])).startswith("#")
    with pytest.raises(ToolError, match="number"):
        await bench.call("all_get_sum", a="two", b=3)
    slow = asyncio.create_task(
        bench.call("all_trigger_long_running_operation", duration=9, steps=90)
    )
    await bench.until(lambda: "1 of 90" in bench.printed)
    slow.cancel()
    assert await bench.call("all_echo", message="still here") == "Echo: still here"


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "mcp"), ("sse", "sse")])
async def test_the_everything_server_over_http_and_restarted(
    connected, programs, tmp_path, mode, path
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    @contextlib.asynccontextmanager
    async def running():
        server = await asyncio.create_subprocess_exec(
            programs / "mcp-server-everything",
            mode,
            env={"PATH": os.environ["PATH"], "PORT": str(port)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        try:
            while f"on port {port}".encode() not in (line := await server.stderr.readline()):
                assert line
            yield
        finally:
            server.kill()
            await server.communicate()

    async with running():
        bench = await connected({"all": {"url": f"http://127.0.0.1:{port}/{path}"}})
        assert await bench.call("all_echo", message="one") == "Echo: one"
    async with running():
        assert await bench.call("all_echo", message="two") == "Echo: two"
        await bench.mcp.aclose()


async def test_the_filesystem_server(connected, programs, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    bench = await connected(
        {"files": {"command": str(programs / "mcp-server-filesystem"), "args": [str(shared)]}}
    )
    await bench.call("files_write_file", path=str(shared / "a.txt"), content="日本\n")
    assert await bench.call("files_read_text_file", path=str(shared / "a.txt")) == {
        "content": "日本\n"
    }
    with pytest.raises(ToolError, match="Access denied"):
        await bench.call("files_read_text_file", path=str(bench.file))


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_conformance(bench, programs, tmp_path, scenario):
    """The suite runs a command for its client. Ours passes the address here, and waits."""
    offer, verdict = tmp_path / "offer", tmp_path / "verdict"
    (tmp_path / "client.sh").write_text(
        'printf "%s\\n%s" "$1" "$MCP_CONFORMANCE_CONTEXT" > draft; mv draft offer\n'
        "until [ -e verdict ]; do sleep 0.02; done\n"
    )
    arguments = ["client", "--command", "sh client.sh", "--scenario", scenario]
    suite = await asyncio.create_subprocess_exec(
        programs / "conformance",
        *arguments,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        await bench().until(offer.exists)
        url, context = offer.read_text().split("\n", 1)
        client = bench({"s": {"url": url, "oauth": await registration(url, context, scenario)}})
        client.answer = "Sign in"
        connected = await client.mcp.connect()
        for name, tool in client.tools.items():
            await client.call(name, **dict.fromkeys(tool.spec.parameters["required"], 1))
        await client.mcp.aclose()
    finally:
        verdict.touch()
        report = (await suite.communicate())[0].decode()
    assert connected is (scenario not in MUST_NOT_CONNECT), client.notices
    assert "OVERALL: PASSED" in report, report[-1500:]


async def registration(url, context, scenario):
    """What a user who had registered an application would write under "oauth"."""
    given = json.loads(context or "{}")
    if "client_secret" not in given:
        return {}
    async with httpx.AsyncClient(trust_env=False) as http:
        about = await http.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"))
    return {
        "issuer": about.json()["authorization_servers"][0],
        "clientId": given["client_id"],
        "clientSecret": given["client_secret"],
        "grant": "client_credentials" if "client-credentials" in scenario else None,
    }
