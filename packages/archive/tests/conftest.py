import json
import subprocess
import sys

import pytest

from generalist.archive import FileArchive, Memory, MemorySettings, Scope
from generalist.core import (
    Agent,
    AlwaysAllow,
    AssistantMessage,
    Gate,
    Session,
    Text,
    ToolCall,
    ToolFinished,
    Toolset,
    UserMessage,
)

PRELUDE = """
import asyncio, os, sys
from pathlib import Path
from generalist.archive import FileArchive, Scope
from generalist.core import *
from generalist.core._internal import GoalSet
archive = FileArchive(Path(sys.argv[1]), Scope.shared())
run = asyncio.run
"""


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def folder(history):
    return history / "scopes" / "global"


@pytest.fixture
def warned():
    return []


@pytest.fixture
async def archive(history, warned):
    archive = FileArchive(history, Scope.shared(), warn=warned.append)
    yield archive
    await archive.aclose()


@pytest.fixture
def talk():
    return lambda prompt="Hello", answer="Hi": [
        UserMessage(prompt),
        AssistantMessage((Text(answer),)),
    ]


@pytest.fixture
def keep(archive):
    """Store a closed conversation, and return its id."""

    async def keep(entries, recover=False):
        journal = archive.create(entries)
        await journal.aclose(recover=recover)
        return journal.id

    return keep


@pytest.fixture
def spawn(history):
    """Run code in another process that has an `archive` of the same scope."""
    started = []

    def spawn(code):
        command = [sys.executable, "-c", PRELUDE + code, history]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


@pytest.fixture
async def remember(tmp_path):
    """Make a `Memory` in one profile: of the global scope, or of a project with this name."""
    made = []

    def remember(project=None, **settings):
        scope = Scope(project, project) if project else Scope.shared()
        made.append(Memory(tmp_path, scope, MemorySettings(**settings)))
        return made[-1]

    yield remember
    for memory in made:
        await memory.aclose()


@pytest.fixture
def memory(remember):
    return remember()


@pytest.fixture
def database(tmp_path):
    return tmp_path / "memory" / "scoped-episodes.sqlite3"


class Chat:
    """A real session with a memory, whose model gives the replies that are put in `replies`."""

    name = model = "scripted"

    def __init__(self, memory, archive, handler, tools):
        self.replies, self.requests, self.events = [], [], []
        agent = Agent(self, gate=Gate(handler or AlwaysAllow()))
        self.session = Session(agent, archive=archive, toolset=Toolset(tools, [memory]))
        self.session.subscribe(self.events.append)
        self.session.start(attended=False)

    async def stream(self, request):
        self.requests.append(request)
        yield AssistantMessage(self.replies.pop(0) if self.replies else (Text("Noted."),))

    async def aclose(self):
        pass

    async def say(self, line):
        self.events.clear()
        self.session.submit(line)
        await self.session.settled()
        return "\n".join(map(str, self.events))

    async def call(self, name, **arguments):
        """The tool's value, or the text of its failure."""
        self.replies = [(ToolCall(f"call{len(self.requests)}", name, arguments),)]
        await self.say("Look it up")
        [result] = [event.result for event in self.events if isinstance(event, ToolFinished)]
        return json.loads(result.text) if result.outcome == "ok" else result.text


@pytest.fixture
async def chat(history):
    started = []

    def chat(memory, handler=None, tools=()):
        started.append(Chat(memory, FileArchive(history, Scope.shared()), handler, tools))
        return started[-1]

    yield chat
    for each in started:
        await each.session.aclose()
