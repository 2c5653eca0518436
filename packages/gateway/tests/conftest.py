"""A small program around the gateway: real sessions on the scripted server, with no kernel."""

import asyncio
from contextlib import closing
from functools import partial

import pytest

from generalist.archive import FileArchive, Scope
from generalist.conformance import ScriptedServer
from generalist.core import Agent, Gate, Session, Toolset
from generalist.gateway import Jobs, Opened, Planning, SessionSettings
from generalist.providers import open_provider
from generalist.tools import builtin_tools


class ScriptedSessions:
    """The gateway's `Sessions`. The model is offered the file tools, `bash` and `Planning`'s."""

    secret = "hunter2-hunter2-hunter2"

    def __init__(self, server, profile):
        self.server = server
        self.profile = profile
        self.extensions = []
        self.error = None
        """What `open` raises, if anything."""
        self.price = None
        """What each request costs."""

    async def open(
        self, cwd, settings=None, *, resume=None, extensions=(), servers=None, chat="", handler=None
    ):
        if self.error:
            raise self.error
        settings = settings or SessionSettings(policy="standard")
        archive = self.archive(cwd, chat)
        try:
            resumed = await archive.resume(resume) if resume else None
        except BaseException:
            await archive.aclose()
            raise
        provider = open_provider("local", "m", {"OPENAI_BASE_URL": self.server.openai_url})
        gate = Gate(handler, policy=settings.policy, project=cwd, secrets=[self.secret])
        agent = Agent(provider, gate=gate, price=lambda *request: self.price)
        planning = Planning(
            partial(Jobs, self.profile / "jobs"),
            cwd,
            cwd,
            settings=settings,
            in_force=lambda: SessionSettings(policy=agent.gate.policy),
            timeout=60,
            deliver=chat,
        )
        toolset = Toolset(builtin_tools(cwd), [planning, *self.extensions, *extensions])
        session = Session(agent, archive=archive, resumed=resumed, cwd=cwd, toolset=toolset)
        return Opened(session, planning)

    def archive(self, cwd, chat=""):
        scope = Scope.named(chat) if chat else Scope.project(cwd)
        return FileArchive(self.profile / "history", scope)


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server
    assert server.rejections == []


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def sessions(server, tmp_path):
    return ScriptedSessions(server, tmp_path / "profile")


@pytest.fixture
def jobs(tmp_path):
    with closing(Jobs(tmp_path / "profile/jobs")) as jobs:
        yield jobs


@pytest.fixture
def until():
    async def until(condition):
        async with asyncio.timeout(60):
            while not (result := condition()):
                await asyncio.sleep(0.03)
        return result

    return until
