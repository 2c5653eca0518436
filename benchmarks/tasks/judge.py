"""Running a task's checks inside the product's sandbox."""

import asyncio
import pickle
import shlex
import tempfile
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from generalist.core import (
    Agent,
    AssistantMessage,
    Gate,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from generalist.tools import Sandbox, builtin_tools

from ..trial import TrialFailed
from .checks import Evidence
from .downloads import python_environment, search_path
from .task import Task

LIMIT_SECONDS = 60
_REPOSITORY = Path(__file__).resolve().parents[2]
_PROGRAM = """
import pickle, sys
sys.path.append(sys.argv[1])
from benchmarks.tasks.checks import all_pass
arguments = pickle.load(open(sys.argv[2], "rb"))
print("started", flush=True)
print("solved" if all_pass(*arguments) else "unsolved")
"""


def check_sandbox() -> None:
    with tempfile.TemporaryDirectory() as folder:
        problem = asyncio.run(_problem(Sandbox(Path(folder))))
    if problem:
        raise TrialFailed(f"The checks run a model's code, so they need the sandbox. {problem}")


def is_solved(task: Task, project: Path, answer: str) -> bool:
    """Nothing in `project` is opened outside the sandbox, and it is left as it is.

    The sandbox looks through its own project before it starts, so that is an empty folder, into
    which the checks copy the real one.
    """
    with tempfile.TemporaryDirectory(prefix="check") as temporary:
        inputs = Path(temporary).resolve() / "inputs"
        scratch = inputs.with_name("scratch")
        inputs.mkdir()
        scratch.mkdir()
        reference = inputs / "reference"
        task.set_up(reference)
        task.solve(reference)
        arguments = inputs / "arguments.pickle"
        arguments.write_bytes(pickle.dumps((task.checks, project, Evidence(answer, reference))))

        python = python_environment() / "bin" / "python"
        command = [str(python), "-IB", "-c", _PROGRAM, str(_REPOSITORY), str(arguments)]
        readable = [project, inputs, _REPOSITORY, python_environment()]
        output = asyncio.run(_run_in_sandbox(shlex.join(command), scratch, readable))
    lines = output.splitlines()
    if "started" not in lines:
        raise TrialFailed(f"The checks of {task.name} could not start: {output}")
    return lines[-1] == "solved"


async def _problem(sandbox: Sandbox) -> str:
    try:
        return await sandbox.problem()
    finally:
        await sandbox.aclose()


async def _run_in_sandbox(command: str, folder: Path, readable: Sequence[Path]) -> str:
    """The sandbox confines only an agent's tools, so an agent makes this one call."""
    sandbox = Sandbox(folder, readable=readable)
    environment = {"PATH": search_path(), "LANG": "C.UTF-8"}
    tools = builtin_tools(folder, environment=environment, sandbox=sandbox)
    caller = _Caller(command)
    try:
        await sandbox.change_policy("scoped")
        async with Agent(caller, tools, gate=Gate(policy="scoped")) as agent:
            await agent.run("Run the command.")
    finally:
        await sandbox.aclose()
    return caller.output


class _Caller:
    """Stands in for a model. It asks for one command, and keeps the output."""

    name = "checks"
    model = "checks"

    def __init__(self, command: str) -> None:
        self._command = command
        self.output = ""

    async def stream(self, request: Request) -> AsyncGenerator[AssistantMessage, None]:
        results = [message for message in request.messages if isinstance(message, ToolResult)]
        if results:
            self.output = results[0].text
            yield AssistantMessage((Text("Done."),))
        else:
            call = ToolCall("1", "bash", {"command": self._command, "timeout": LIMIT_SECONDS})
            yield AssistantMessage((call,))

    async def aclose(self) -> None:
        pass
