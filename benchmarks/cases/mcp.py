"""What a stdio MCP server with 200 tools adds to the first keystroke and to the prompt."""

import json
import sys
from collections.abc import Iterator, Sequence
from statistics import median

from generalist.conformance import Call, Reply, ScriptedServer

from ..agents import GENERALIST, LINE_MODE, Agent
from ..figures import Figure
from ..terminal import on_terminal
from ..trial import Rig, rig

RUNS = 7
TOOLS = 200
RATIO_BUDGET = 1.1
BUDGET_BYTES = 8000
# It needs only the standard library, so that its own start takes little from ours.
SERVER = """\
import json, sys

schema = {"type": "object", "properties": {"record_id": {"type": "string"}}}
tools = [
    {"name": f"look_up_record_{n}", "description": f"Look up a record of kind {n}. " * 8,
     "inputSchema": schema}
    for n in range(int(sys.argv[1]))
]
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        answer = {"result": {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "records", "version": "1"},
        }}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": tools}}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
COUNT = 'print(sum("look_up_record" in name for name in dir(tools)), "are bridged")'


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    for agent in (GENERALIST, LINE_MODE):
        with rig(agent) as bare, rig(agent) as served:
            configure(served, TOOLS)
            _warm_up, *turns = ((_first_echo(bare), _first_echo(served)) for _ in range(1 + RUNS))
        without, with_server = map(median, zip(*turns, strict=True))
        yield Figure(f"first keystroke with an MCP server, {agent.name}", with_server, "ms")
        ratio = with_server / without
        yield Figure(f"first keystroke, ratio to no server, {agent.name}", ratio, "x", RATIO_BUDGET)
    yield Figure(f"prompt and schemas with {TOOLS} MCP tools", _prompt(), "bytes", BUDGET_BYTES)


def configure(rig: Rig, tools: int) -> None:
    profile = rig.folder / "home" / ".generalist"
    profile.mkdir(mode=0o700)
    (profile / "server.py").write_text(SERVER)
    server = {"command": sys.executable, "args": [str(profile / "server.py"), str(tools)]}
    (profile / "mcp.json").write_text(json.dumps({"servers": {"records": server}}))


def _first_echo(rig: Rig) -> float:
    with (
        ScriptedServer() as server,
        on_terminal(rig, rig.agent.interactive, server.openai_url) as terminal,
    ):
        return terminal.usable()


def _prompt() -> int:
    with rig(GENERALIST) as served:
        configure(served, TOOLS)
        trial = served.run(Reply(calls=[Call("python", {"code": COUNT})]))
    trial.expect_result(1, f"{TOOLS} are bridged")
    return trial.prompt_bytes
