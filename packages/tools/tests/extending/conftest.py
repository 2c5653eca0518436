import asyncio
from pathlib import Path

import psutil
import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    Gate,
    Notice,
    Session,
    Text,
    ToolCall,
    ToolFinished,
    Toolset,
)
from generalist.tools import Surroundings


class Model:
    name = model = "scripted"

    def __init__(self, replies):
        self._replies = iter(replies)

    async def stream(self, request):
        reply = next(self._replies)
        calls = [ToolCall(str(id(call)), call.name, call.arguments) for call in reply.calls]
        yield AssistantMessage(tuple(calls) or (Text(reply.text),))

    async def aclose(self):
        """It holds nothing."""


class Talk:
    """A session whose model gives these replies."""

    def __init__(self, extensions, replies, tools=(), policy="yolo", **options):
        self.toolset = Toolset(tools, extensions, **options)
        self.agent = Agent(Model(replies), gate=Gate(policy=policy))
        self.session = Session(self.agent, toolset=self.toolset)
        self.events = []
        self.session.subscribe(self.events.append)

    async def once(self):
        async with self.session:
            self.end = await self.session.run("go")
        return self

    @property
    def notices(self):
        return [event.text for event in self.events if isinstance(event, Notice)]

    @property
    def results(self):
        return [event.result for event in self.events if isinstance(event, ToolFinished)]


@pytest.fixture
def talk():
    return Talk


@pytest.fixture
def place(tmp_path):
    for name in ("project", "profile"):
        (tmp_path / name).mkdir()
    return Surroundings(tmp_path / "project", tmp_path / "profile", tmp_path / "scope")


@pytest.fixture
def examples():
    return Path(__file__).parents[4] / "examples"


@pytest.fixture
def until():
    async def until(condition):
        async with asyncio.timeout(30):
            while not (found := condition()):
                await asyncio.sleep(0.01)
        return found

    return until


@pytest.fixture
def is_gone():
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return is_gone
