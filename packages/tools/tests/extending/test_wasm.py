import sys
import threading
from contextlib import aclosing
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest
import wasmtime

from generalist.conformance import Call, Reply
from generalist.core import ConfigError
from generalist.tools._internal import Plugins, PluginSettings

MANIFEST = 'name = "probe"\ndescription = "A probe."\nmodule = "probe.wasm"\n'
MODULE = """(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $env (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "generalist" "http_get" (func $get (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 100) "{data}")
  (func $say (param $to i32) (param $at i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $at)) (i32.store (i32.const 4) (local.get $length))
    (drop (call $write (local.get $to) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $must (param $error i32) (if (local.get $error) (then (call $exit (i32.const 9)))))
  (func (export "_start") (local $n i32) {body}))"""
SAY = "(call $say (i32.const {}) (i32.const {}) (i32.const {}))"


def opening(name, *, create=False):
    body = f"""(call $must (call $open (i32.const 3) (i32.const 1) (i32.const 100)
        (i32.const {len(name)}) (i32.const {int(create)}) (i64.const {64 if create else 2})
        (i64.const 0) (i32.const 0) (i32.const 12)))"""
    reading = """(i32.store (i32.const 0) (i32.const 500)) (i32.store (i32.const 4) (i32.const 5))
        (call $must (call $read (i32.load (i32.const 12)) (i32.const 0) (i32.const 1)
        (i32.const 8)))"""
    return body if create else body + reading + SAY.format(1, 500, 5), name


@pytest.fixture
def build(tmp_path):
    def build(body="", data="", manifest=MANIFEST):
        folder = tmp_path / "source"
        folder.mkdir(exist_ok=True)
        (folder / "plugin.toml").write_text(manifest)
        (folder / "probe.wasm").write_bytes(wasmtime.wat2wasm(MODULE.format(body=body, data=data)))
        return folder

    return build


@pytest.fixture
def probe(place, talk):
    async def probe(source, grants=None, policy="yolo", **limits):
        plugins = Plugins(place, PluginSettings(**limits))
        await plugins.install(source, grants, replace=True)
        await plugins.change_policy(policy)
        chat = await talk([plugins], [Reply("", [Call("probe", {})]), Reply("Done.")]).once()
        assert chat.end.answer == "Done."
        return chat.results[0].text

    return probe


async def test_the_example_runs_through_the_gate(place, talk, examples):
    plugins = Plugins(place)
    await plugins.install(examples / "shout")
    calls = [Call("shout", {"text": "héllo"}), Call("shout", {"text": 3})]
    chat = await talk([plugins], [Reply("", calls), Reply("Done.")]).once()
    assert chat.results[0].text == '{"TEXT": "HéLLO"}'
    assert "Bad arguments for shout" in chat.results[1].text
    chat = await talk([plugins], [Reply("", calls[:1])], policy="standard").once()
    assert chat.end.outcome == "denied"
    assert Plugins(place, PluginSettings(disabled=["sh*"])).tools() == []
    plugins.remove("shout")
    assert list((place.profile / "plugins").iterdir()) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_text_module_runs_however_it_was_saved(build, probe, encoding):
    source = build(manifest=MANIFEST.replace("probe.wasm", "probe.wat"))
    module = MODULE.format(body=SAY.format(1, 100, 5), data="café")
    (source / "probe.wat").write_bytes(module.replace("\n", "\r\n").encode(encoding))
    assert await probe(source) == "café"


@pytest.mark.parametrize(
    ("body", "limits", "told"),
    [
        ("(loop (br 0))", {"timeout": 0.5}, "stopped after 0.5 s"),
        (f"(loop {SAY.format(1, 0, 4096)} (br 0))", {"output_kb": 10}, "more than 10,000 bytes"),
        (
            "(if (i32.lt_s (memory.grow (i32.const 16)) (i32.const 0)) (then unreachable))",
            {"memory_mb": 1},
            "raise [plugins] memory_mb",
        ),
        (SAY.format(2, 100, 4) + "(call $exit (i32.const 3))", {}, "status 3.\noops"),
    ],
)
async def test_limits_and_failures_are_results(build, probe, body, limits, told):
    assert told in await probe(build(body, "oops"), **limits)


async def test_an_interrupt_ends_the_module(place, talk, build, until, is_gone):
    def running():
        children = (child for child in psutil.Process().children() if not is_gone(child.pid))
        return [
            child.pid for child in children if "wasm_program.py" in "".join(child.cmdline()[-1:])
        ]

    plugins = Plugins(place)
    await plugins.install(build("(loop (br 0))"))
    chat = talk([plugins], [Reply("", [Call("probe", {})])])
    async with chat.session:
        chat.session.start()
        chat.session.submit("go")
        [pid] = await until(running)
        chat.session.interrupt()
        await chat.session.settled()
        assert is_gone(pid)
    assert chat.results[0].outcome == "interrupted"


async def test_files_are_the_users_to_grant(place, build, probe):
    (place.cwd / "note").write_text("hello")
    asking = build(*opening("note"), MANIFEST + f'[asks]\nread = ["{place.cwd}"]')
    assert await probe(asking, {"read": ["."]}) == "hello"
    assert "status 9" in await probe(asking)
    (place.cwd / "inner").mkdir()
    assert "status 9" in await probe(build(*opening("../note")), {"read": ["inner"]})


async def test_writing_needs_its_own_grant_and_no_lockdown(place, build, probe):
    writing = build(*opening("new", create=True))
    await probe(writing, {"read": ["."]})
    await probe(writing, {"write": ["."]}, policy="lockdown")
    assert not (place.cwd / "new").exists()
    await probe(writing, {"write": ["."]})
    assert (place.cwd / "new").exists()


async def test_it_sees_only_the_variables_granted(build, probe, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    source = build("(drop (call $env (i32.const 200) (i32.const 9000)))" + SAY.format(1, 9000, 99))
    assert (await probe(source, {"env": ["COLOUR"]})).strip("\0") == "COLOUR=red"
    with pytest.raises(ConfigError, match="own keys"):
        await probe(source, {"env": ["OPENAI_API_KEY"]})


async def test_it_reaches_only_the_hosts_granted(build, probe):
    requests = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"sunny")

        def log_request(self, code):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        url = f"http://{host}/today"
        source = build(
            f"""(local.set $n
              (call $get (i32.const 100) (i32.const {len(url)}) (i32.const 500) (i32.const 99)))
            (call $must (i32.lt_s (local.get $n) (i32.const 0)))
            (call $say (i32.const 1) (i32.const 500) (local.get $n))""",
            url,
        )
        assert "status 9" in await probe(source)
        assert await probe(source, {"host": [host]}) == "sunny"
        server.shutdown()
    assert requests == ["/today"]


async def test_a_bad_module_does_not_replace_a_good_one(place, build):
    async with aclosing(Plugins(place)) as plugins:
        await plugins.install(source := build())
        with pytest.raises(ConfigError, match="--replace"):
            await plugins.install(source)
        (source / "probe.wasm").write_bytes(b"\0asm, but no more")
        with pytest.raises(ConfigError, match="Nothing was installed"):
            await plugins.install(source, replace=True)
    assert (place.profile / "plugins/probe/probe.wasm").stat().st_size > 100


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (MANIFEST.replace('"probe"', '"../up"'), "cannot be a tool's name"),
        (MANIFEST.replace("probe.wasm", "../probe.wasm"), "within the plugin's folder"),
        (MANIFEST + "[grants]", "no key 'grants'"),
        (MANIFEST + "[parameters]\nrequired = ['x']", "JSON schema"),
    ],
)
async def test_a_bad_manifest_is_refused_or_skipped(place, talk, build, manifest, cause):
    source = build(manifest=manifest)
    with pytest.raises(ConfigError, match=cause):
        await Plugins(place).install(source)
    (place.profile / "plugins").mkdir()
    source.rename(place.profile / "plugins/probe")
    [notice] = (await talk([Plugins(place)], [Reply("Done.")]).once()).notices
    assert cause in notice


async def test_a_missing_extra_gives_the_command(place, build, monkeypatch):
    monkeypatch.setitem(sys.modules, "wasmtime", None)
    with pytest.raises(ConfigError, match=r"Run `uv .*wasm"):
        await Plugins(place).install(build())
