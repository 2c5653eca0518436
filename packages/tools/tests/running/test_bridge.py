import asyncio
import json
from pathlib import Path
from typing import Any

import pytest

from generalist.core import Decision, Gate, ToolSpec
from generalist.tools import CodeMode


async def echo(value: Any) -> Any:
    """Give it back.

    Exactly as it came.
    """
    return value


class Foreign:
    """A tool whose names are not Python's, as an MCP server may have."""

    spec = ToolSpec(
        "web-search",
        "Search.",
        {
            "type": "object",
            "properties": {"max-hits": {"type": ["integer", "null"]}, "from": {"enum": ["a", "b"]}},
            "required": ["from"],
        },
    )

    def validate(self, arguments):
        pass

    async def run(self, arguments, context):
        return arguments


async def test_tools_are_ordinary_functions(make_python):
    python = make_python(echo, Foreign())
    script = """
import inspect, pathlib, tools as again
from tools import echo
assert again is tools
assert echo(1) == echo(value=1) == 1
assert echo({"a": [None, 1.5, "é"]}) == {"a": [None, 1.5, "é"]}
assert echo(pathlib.Path("a/b")) == "a/b"
assert echo("x" * 5_000_000) == "x" * 5_000_000
assert tools.web_search(3, from_="a") == {"max-hits": 3, "from": "a"}
assert "Exactly as it came." in echo.__doc__ and '"required": ["value"]' in echo.__doc__
help(tools), help(echo)
print(inspect.signature(tools.bash), inspect.signature(tools.web_search))
print(*dir(tools))
"""
    *_, signatures, names = (await python.text(script)).splitlines()
    assert signatures == (
        "(command: str, timeout: float = 120, outside: bool = False, "
        "cwd: str = '.', env: dict | None = None) -> str "
        "(max_hits: int | None = None, *, from_: Literal['a', 'b'])"
    )
    assert names == (
        "bash echo edit_file glob grep list_directory patch_file read_file view_image "
        "web_search write_file"
    )
    assert "unseen" not in await python.text("secret = tools.echo('unseen')")


async def test_bad_calls_say_what_is_wrong(make_python):
    python = make_python(echo, persistent=False)
    for call, words in {
        "echo()": "Call it as tools.echo(value)",
        "echo(b'')": "type bytes is not text",
        "echo('x' * (65 << 20))": "over 64 MiB",
        "bash('true', timeout='soon')": "timeout",
    }.items():
        script = f"try: tools.{call}\nexcept tools.ToolError as error: print(error)"
        assert words in await python.text(script)
    assert "Did you mean bash?" in (await python("tools.shell('ls')")).text


def test_two_tools_cannot_share_a_name():
    with pytest.raises(ValueError, match=r"tools\.echo"):
        CodeMode([echo, echo])


async def test_calls_from_threads_and_forks_run_at_once(make_python):
    barrier = asyncio.Barrier(4)

    async def meet(n: int) -> int:
        await barrier.wait()
        return n

    python = make_python(meet, echo)
    script = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(4)
print(list(pool.map(tools.meet, range(8))))
"""
    assert await python.text(script) == f"{list(range(8))}\n"
    assert await python.text("print(sum(pool.map(tools.echo, range(200))))") == "19900\n"
    forks = """
import multiprocessing, warnings
warnings.simplefilter("ignore")
def job(n): return tools.meet(n)
tools.echo(0)
with multiprocessing.get_context("fork").Pool(4) as forks: print(forks.map(job, range(4), 1))
"""
    assert await python.text(forks) == "[0, 1, 2, 3]\n"


async def test_nothing_outlives_its_script(make_python):
    began = asyncio.Event()
    calls = []

    async def hang() -> None:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            calls.append("cancelled")

    async def until_hung() -> None:
        await began.wait()

    async def late() -> None:
        calls.append("late")

    python = make_python(hang, until_hung, late)
    await python.text("""
import threading
go, errors = threading.Event(), []
def attempt(tool):
    try: tool()
    except tools.ToolError as error: errors.append(error)
def leftover():
    attempt(tools.hang); go.wait(); attempt(tools.late)
    child = threading.Thread(target=attempt, args=[tools.late]); child.start(); child.join()
thread = threading.Thread(target=leftover); thread.start()
tools.until_hung()
""")
    assert await python.text("go.set(); thread.join(); len(errors)") == "3\n"
    assert calls == ["cancelled"]


async def only_python(request):
    return Decision.ALLOW_ONCE if request.call.name == "python" else Decision.DENY_ONCE


async def test_a_denial_can_be_caught_but_ends_the_script(make_python, project):
    python = make_python(gate=Gate(only_python))
    result = await python("""
while True:
    try: tools.bash("touch made")
    except tools.ToolError as error: kind = type(error).__name__
    print(kind * 50)
""")
    assert result.outcome == "denied"
    assert result.text.endswith("Permission to run bash was denied.")
    assert result.text.count("left out") <= 1
    assert not (project / "made").exists()
    assert await python.text("kind") == "'PermissionDenied'\n"


async def test_waiting_for_the_user_is_not_timed(make_python):
    async def slow(request):
        await asyncio.sleep(2.5 if request.parent_id else 0)
        return Decision.ALLOW_ONCE

    python = make_python(echo, gate=Gate(slow), timeout=2, persistent=False)
    assert await python.text("print(tools.echo(1))") == "1\n"


async def test_nonsense_on_the_socket_harms_nothing(make_python):
    python = make_python(echo, persistent=False)
    script = """
import json, socket, struct, sys
address = sys.modules["_guest.client"].current_client()._endpoint
def frame(data): return struct.pack("!QQ", len(data), 0) + data
replies = []
for data in (b"\\xff" * 16, frame(b"{"), frame(b"[" * 100_000), frame(b'{"name": "python"}')):
    with socket.socket(socket.AF_UNIX) as raw:
        raw.connect(address); raw.sendall(data); replies.append(b"error" in raw.recv(999))
print(json.dumps([replies, tools.echo(1), address]))
"""
    replies, echoed, address = json.loads(await python.text(script))
    assert (replies, echoed) == ([False, False, False, True], 1)
    assert not Path(address).exists()
