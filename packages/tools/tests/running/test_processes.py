import asyncio
import json
import subprocess
import sys

import pytest

from generalist.core import CommandError, Redactor, ToolError
from generalist.tools import Surroundings
from generalist.tools._internal import Processes

SECRET = "sk-very-secret-key"


class Context:
    result_limit = None

    def redactor(self):
        return Redactor([SECRET])


@pytest.fixture
async def processes(project):
    extension = Processes(Surroundings(project, project, project))
    yield extension
    await extension.aclose()


@pytest.fixture
def call(processes):
    tools = {tool.spec.name: tool for tool in processes.tools()}

    def call(verb, limit=None, **arguments):
        context = Context()
        context.result_limit = limit
        return tools[f"process_{verb}"].run(arguments, context)

    return call


async def test_a_conversation_with_a_process(call):
    id = await call("start", command="echo ready >&2; while read x; do echo got $x; done; exit 3")
    first = await call("read", id=id, wait_for="^ready$")
    assert first == {"output": "ready\n", "running": True, "exit_code": None, "matched": True}
    assert (await call("read", id=id))["output"] == ""
    assert (await call("read", id=id, wait_for="ready", timeout=0.05))["matched"] is False
    await call("write", id=id, text="é\n", close=True)
    last = await call("read", id=id, wait_for="never")
    assert last == {"output": "got é\n", "running": False, "exit_code": 3, "matched": False}
    with pytest.raises(ToolError, match="closed"):
        await call("write", id=id, text="more")


async def test_input_larger_than_a_pipe_arrives(call):
    id = await call("start", command="wc -c")
    await call("write", id=id, text="x" * 300_000, close=True)
    assert (await call("read", id=id, wait_for=r"\n"))["output"].strip() == "300000"


async def test_a_secret_is_masked_across_reads(call):
    id = await call("start", command=f"printf 'key {SECRET[:7]}'; read; echo {SECRET[7:]}")
    first = await call("read", id=id, wait_for="key")
    await call("write", id=id, text="\n")
    second = await call("read", id=id, wait_for=r"\n")
    assert first["output"] + second["output"] == "key [redacted]\n"


async def test_a_prompt_that_ends_as_a_token_begins_is_read_whole(call):
    id = await call("start", command="printf 'Name the files'; read")
    assert (await call("read", id=id, wait_for="files"))["output"] == "Name the files"


async def test_a_flood_is_bounded(call):
    id = await call("start", command="yes | head -c 1200000; echo end")
    part = await call("read", id=id, wait_for="end", limit=1_000)
    assert part["output"].startswith("[200,004 earlier characters were dropped]\n")
    assert len(json.dumps(part)) < 1_000
    assert len((await call("read", id=id))["output"]) == part["unread"] == 999_500


async def test_bad_calls_are_explained(call):
    with pytest.raises(ToolError, match="no NUL"):
        await call("start", command="a\0")
    ids = [await call("start", command="sleep 60") for _ in range(16)]
    with pytest.raises(ToolError, match="Stop one"):
        await call("start", command="true")
    with pytest.raises(ToolError, match="no process 99"):
        await call("stop", id=99)
    with pytest.raises(ToolError, match="not a regular expression"):
        await call("read", id=ids[0], wait_for="(")


async def test_ps_lists_and_stops(processes, call, alive):
    show, stop = (command.run for command in processes.commands())
    assert await show("") == "There are no background processes."
    id = await call("start", command=f"sleep 60 & echo $!; wait # {SECRET}")
    pid = (await call("read", id=id, wait_for=r"\n"))["output"]
    ((number, state, _, command),) = (await show("")).rows
    assert (number, state, command) == ("1", "running", "sleep 60 & echo $!; wait # [redacted]")
    with pytest.raises(CommandError, match="no process x"):
        await stop("x")
    assert await stop("1") == "Process 1 is stopped."
    assert not alive(pid)
    assert [(each["running"], each["exit_code"]) for each in await call("list")] == [(False, 143)]


async def test_they_outlive_interrupts_and_restarts(make_python, processes):
    python = make_python(*processes.tools(), persistent=False)
    script = "tools.process_start('cat'); print('begun'); tools.process_read(1, 'never')"
    await python.cancel(script, once="begun")
    await python.tool.aclose()
    script = "tools.process_write(1, 'hello'); print(tools.process_read(1, 'hello')['output'])"
    assert await python.text(script) == "hello\n"


async def test_they_end_when_we_are_killed(project, alive, eventually):
    program = """
import asyncio, pathlib, types
from generalist.core import Redactor
from generalist.tools import Surroundings
from generalist.tools._internal import Processes
async def main():
    start, read, *_ = Processes(Surroundings(*[pathlib.Path.cwd()] * 3)).tools()
    context = types.SimpleNamespace(redactor=Redactor, result_limit=None)
    await start.run({"command": "echo $$; exec sleep 60"}, context)
    print((await read.run({"id": 1, "wait_for": "\\\\n"}, context))["output"], flush=True)
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=project, stdout=subprocess.PIPE
    ) as agent:
        pid = await asyncio.to_thread(agent.stdout.readline)
        assert alive(pid)
        agent.kill()
    await eventually(lambda: not alive(pid))
