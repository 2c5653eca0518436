import asyncio
import contextlib
import tempfile
import time

import psutil
import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    CallBegun,
    Gate,
    Text,
    ToolCall,
    ToolFinished,
    ToolOutput,
    UserMessage,
)
from generalist.tools import CodeMode, KernelSettings, Sandbox, Surroundings, builtin_tools
from generalist.tools._internal import KernelExtension, Processes, Programs


class Rig:
    """An agent whose model makes the one call that it is told to."""

    name = "rig"
    model = "rig"

    def __init__(self, tool, gate=None, **options):
        self.tool = tool
        self.agent = Agent(self, [tool], gate=gate or Gate(policy="yolo"), **options)
        self.events = []
        self.requests = []

    async def stream(self, request):
        self.requests.append(request)
        if isinstance(request.messages[-1], UserMessage):
            yield CallBegun(self.tool.spec.name)
            call = ToolCall("call", self.tool.spec.name, self.arguments)
            yield AssistantMessage((call,))
        else:
            yield AssistantMessage((Text("Done."),))

    async def aclose(self):
        pass

    async def __call__(self, text, **more):
        key = "code" if self.tool.spec.name == "python" else "command"
        self.arguments = {key: text, **more}
        self.events = []
        await self.agent.run("Go.", self.events.append)
        return [event for event in self.events if isinstance(event, ToolFinished)][-1].result

    async def text(self, text, **more):
        result = await self(text, **more)
        assert result.outcome == "ok", result.text
        return result.text

    async def cancel(self, text, once):
        task = asyncio.create_task(self(text))
        self.events = []
        await eventually(lambda: once in self.shown)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    @property
    def shown(self):
        return "".join(event.text for event in self.events if isinstance(event, ToolOutput))


async def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)


@pytest.fixture(name="eventually")
def eventually_fixture():
    return eventually


@pytest.fixture
def alive():
    def alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return alive


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """Keeps saved output, and the pruning of it, away from the real temporary folder."""
    folder = tmp_path_factory.mktemp("long-temporary-folder-" * 4)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return (tmp_path / "project").resolve()


@pytest.fixture
async def rig():
    async with contextlib.AsyncExitStack() as stack:

        def rig(tool, **options):
            made = Rig(tool, **options)
            stack.push_async_callback(made.agent.aclose)
            return made

        yield rig


@pytest.fixture
def make_python(rig, project):
    def make(*tools, persistent=True, timeout=60, environment=None, **options):
        settings = KernelSettings(persistent=persistent, timeout=timeout)
        tools = [*builtin_tools(project, environment=environment), *tools]
        mode = CodeMode(tools, cwd=project, environment=environment, settings=settings)
        return rig(mode, **options)

    return make


@pytest.fixture
def kernel(make_python):
    return make_python()


@pytest.fixture
def fresh(make_python):
    return make_python(persistent=False)


@pytest.fixture(params=[True, False], ids=["kernel", "fresh"])
def python(request, make_python):
    return make_python(persistent=request.param)


@pytest.fixture(
    params=[
        "kernel",
        "fresh",
        pytest.param("sandboxed", marks=pytest.mark.integration),
        pytest.param("sandboxed-fresh", marks=pytest.mark.integration),
    ]
)
async def make_any_python(request, rig, project, tmp_path):
    """Each way to run scripts, with the process and Git tools."""
    sandbox = Sandbox(project)
    if "sandboxed" in request.param:
        await sandbox.change_policy("scoped")
    surroundings = Surroundings(project, tmp_path / "profile", tmp_path, sandbox=sandbox)
    processes = Processes(surroundings)
    programs = Programs(surroundings)

    def make(*tools, timeout=60):
        settings = KernelSettings(persistent="fresh" not in request.param, timeout=timeout)
        tools += (*builtin_tools(project, sandbox=sandbox), *processes.tools(), *programs.tools())
        made = rig(CodeMode(tools, cwd=project, settings=settings, sandbox=sandbox))
        made.persistent = settings.persistent
        made.processes = processes
        made.kernel = KernelExtension(made.tool, surroundings)
        return made

    yield make
    for each in (processes, programs, sandbox):
        await each.aclose()


@pytest.fixture
def make_bash(rig, project):
    def make(environment=None, **options):
        return rig(builtin_tools(project, environment=environment)[0], **options)

    return make


@pytest.fixture
def bash(make_bash):
    return make_bash()
