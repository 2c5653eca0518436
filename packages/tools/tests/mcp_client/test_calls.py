import asyncio
import sys
from pathlib import Path

import psutil
import pytest

from generalist.core import ToolError


async def test_a_stdio_server_written_with_the_sdk(connected):
    server = {"command": sys.executable, "args": [str(Path(__file__).with_name("sdk_server.py"))]}
    bench = await connected({"demo": server | {"env": {"MODE": "${UNSET:-plain}"}}})
    spec = bench.tools["demo_add"].spec
    assert (spec.family, spec.parameters["required"]) == ("demo", ["a", "b"])
    assert spec.description.startswith("Add two numbers.\n")
    assert await bench.call("demo_add", a=1, b=2) == 3
    assert await bench.call("demo_variable", name="MODE") == "plain"
    assert await bench.call("demo_variable", name="OPENAI_API_KEY") == "unset"


async def test_results_and_resources_over_http(connected, serving, demo):
    async with serving(demo.streamable_http_app()) as origin:
        bench = await connected({"demo": {"url": f"{origin}/mcp"}})
        assert await bench.call("demo_get_place_v2") == {"north": 1.5}
        assert "picture" in await bench.call("demo_picture")
        assert [image.media_type for image in bench.images] == ["image/png"]
        with pytest.raises(ToolError, match="Not on a Sunday"):
            await bench.call("demo_refuse")
        with pytest.raises(ToolError, match=r"b is missing.*It takes: a, b"):
            await bench.call("demo_add", a=1)
        with pytest.raises(ToolError, match="NaN"):
            await bench.call("demo_add", a=1, b=float("nan"))

        listed = await bench.call("demo_list_resources")
        assert [r.get("uri") or r["uriTemplate"] for r in listed] == [
            "note://first",
            "bytes://{name}",
        ]
        assert await bench.call("demo_read_resource", uri="note://first") == "Buy milk."
        assert await bench.call("demo_read_resource", uri="bytes://ab") == [
            {"mimeType": "application/octet-stream", "base64": "AGFi"}
        ]
        with pytest.raises(ToolError, match="note://none"):
            await bench.call("demo_read_resource", uri="note://none")

        call = asyncio.create_task(bench.call("demo_linger"))
        await bench.until(lambda: bench.printed == "halfway\n")
        call.cancel()
        await bench.until(lambda: demo.happenings == ["cancelled"])

        await bench.call("demo_grow")
        await bench.until(lambda: "demo_sprout" in bench.tools)
        await bench.mcp.aclose()


async def test_an_http_server_that_went_away_is_used_again(connected, serving, demo):
    async with serving(demo.streamable_http_app()) as origin:
        bench = await connected({"demo": {"url": f"{origin}/mcp"}})
    with pytest.raises(ToolError, match="connection failed"):
        await bench.call("demo_add", a=1, b=2)
    async with serving(demo.streamable_http_app(), int(origin.rpartition(":")[2])):
        assert await bench.call("demo_add", a=1, b=2) == 3
        await bench.mcp.aclose()


async def test_the_server_gets_the_name_that_it_gave(connected, rough):
    names = ["a-b", "a_b", "a.b", "日本", "中国", "x" * 72, "x" * 73, "class", "1/2"]
    bench = await connected({"my server": rough(names)})
    assert all(name.isidentifier() and name.isascii() and len(name) <= 64 for name in bench.tools)
    assert sorted([await bench.call(name) for name in bench.tools]) == sorted(names)
    assert await bench.call("my_server_a_b") == "a_b"


async def test_a_dead_server_comes_back_and_its_last_call_is_not_repeated(
    connected, rough, tmp_path
):
    bench = await connected({"s": rough(env={"SECRET": "${KEY}"})}, KEY="sesame-1234")
    with pytest.raises(ToolError, match=r"status 1.*bad token \[redacted\].*not repeated"):
        await bench.call("s_act", how="die")
    assert bench.states == {"s": "disconnected"}
    pids = await asyncio.gather(*(bench.call("s_act", how="pid") for _ in range(3)))
    assert len(set(pids)) == 1
    psutil.Process(int(pids[0])).kill()
    await bench.until(lambda: bench.states == {"s": "disconnected"})
    assert await bench.call("s_act", how="pid") != pids[0]
    assert (tmp_path / "calls").read_text().split() == ["die", *["pid"] * 4]
    assert "sesame" not in (tmp_path / "profile/logs/mcp-s.log").read_text()


async def test_substituted_values_stay_out_of_results_and_errors(connected, rough):
    bench = await connected({"s": rough(env={"SECRET": "key ${KEY}"})}, KEY="sesame-1234")
    assert await bench.call("s_act", how="leak") == "key [redacted]"
    with pytest.raises(ToolError, match=r"^key \[redacted\]$"):
        await bench.call("s_act", how="fail")


async def test_a_server_may_begin_with_a_byte_order_mark(connected, rough):
    bench = await connected({"s": rough(env={"FIRST": "\ufeff"})})
    assert await bench.call("s_act", how="") == "act"


async def test_noise_goes_to_a_private_file_of_bounded_size(connected, rough, tmp_path, capfd):
    bench = await connected({"s": rough()})
    assert await bench.call("s_act", how="shout") == "act"
    log = (tmp_path / "profile/logs/mcp-s.log").stat()
    assert log.st_size <= 1 << 20
    assert log.st_mode & 0o777 == 0o600
    assert capfd.readouterr() == ("", "")


async def test_a_call_that_times_out_is_cancelled_at_the_server(connected, rough, tmp_path):
    bench = await connected({"s": rough(timeout=0.3)})
    with pytest.raises(ToolError, match=r"No answer came in 0\.3 s"):
        await bench.call("s_act", how="hang")
    await bench.until((tmp_path / "cancelled").exists)
    assert bench.states == {"s": "connected"}


async def test_an_enormous_result_is_refused(connected, rough):
    bench = await connected({"s": rough()})
    with pytest.raises(ToolError, match="over 32 MiB"):
        await bench.call("s_act", how="flood")
    assert await bench.call("s_act") == "act"


async def test_a_changed_list_is_read_again(connected, rough):
    bench = await connected({"s": rough()})
    await bench.call("s_act", how="grow")
    await bench.until(lambda: bench.changes == 2)
    assert list(bench.tools) == ["s_act", "s_sprout"]
