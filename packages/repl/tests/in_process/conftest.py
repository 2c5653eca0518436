"""`run_repl` in the test's own process, with stdin and stdout on a pseudo-terminal or in files."""

import asyncio
import os
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import pytest

from generalist import core
from generalist.archive import FileArchive, Scope
from generalist.core import Agent, AssistantMessage, Gate, Session, Text, TextDelta, ToolCall
from generalist.repl import run_repl
from generalist.tools import builtin_tools
from pseudo_terminal import TIMEOUT, Emulator


class Model:
    """Plays answers, calls and errors. In a list, an `asyncio.Event` is waited for."""

    name = "scripted"
    model = "tiny-1"

    def __init__(self, steps):
        self.steps = list(steps)
        self.prompts = []

    async def stream(self, request):
        self.prompts.append(request.messages[-1].text)
        step = self.steps.pop(0) if self.steps else "Noted."
        content = []
        for item in step if isinstance(step, list) else [step]:
            if isinstance(item, asyncio.Event):
                await item.wait()
            elif isinstance(item, Exception):
                raise item
            elif isinstance(item, ToolCall):
                content.append(item)
            elif isinstance(item, str):
                content.append(Text(item))
                yield TextDelta(item)
            else:
                yield item
        yield AssistantMessage(tuple(content))

    async def aclose(self):
        pass


class User(Emulator):
    @property
    def visible(self):
        return super().text.rstrip()

    @property
    def text(self):
        return "\n".join([*self.screen.scrollback, self.visible])

    @property
    def draft(self):
        """The row that holds the cursor, without the prompt's mark."""
        return self.screen.row(self.screen.cursor.y)[2:]

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while self.read(0) or not condition():
            assert time.monotonic() < deadline, self.text
            if self.running.done():
                self.running.result()
            await asyncio.sleep(0.005)

    async def see(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def see_no(self, text):
        await self.until(lambda: text not in self.visible)

    async def see_draft(self, draft):
        await self.until(lambda: self.draft == draft)

    async def see_prompt(self, ending=">"):
        await self.until(lambda: self.visible.endswith(ending))

    async def say(self, line, *expected):
        self.type(f"{line}\r")
        await self.see(*expected)


@contextmanager
def standard_streams(stdin, stdout):
    """Put these descriptors in place of stdin and stdout."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for number, descriptor, name, mode in (
            (0, stdin, "stdin", "r"),
            (1, stdout, "stdout", "w"),
        ):
            saved = os.dup(number)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, number)
            os.dup2(descriptor, number)
            stream = stack.enter_context(open(number, mode, encoding="utf-8", closefd=False))
            patch.setattr(sys, name, stream)
        yield


@pytest.fixture
def new_session(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def new_session(*steps, tools=(), extensions=(), policy="yolo"):
        model = Model(steps)
        session = Session(
            Agent(model, tools, gate=Gate(policy=policy)),
            archive=FileArchive(home / "history", Scope.project(tmp_path)),
            user_tools=builtin_tools(),
            toolset=core.Toolset(extensions=extensions) if extensions else None,
        )
        session.prompts = model.prompts
        return session

    return new_session


@pytest.fixture
def at_terminal(monkeypatch):
    """Runs line mode on a session until the block ends."""

    @asynccontextmanager
    async def at_terminal(session, *, term="xterm-256color", size=(100, 30), **arguments):
        monkeypatch.setenv("TERM", term)
        user = User(size)
        try:
            with standard_streams(user.child_side, user.child_side):
                user.running = asyncio.create_task(run_repl(session, **arguments))
                try:
                    yield user
                finally:
                    user.running.cancel()
                    with suppress(asyncio.CancelledError):
                        await user.running
            while user.read(0):
                pass
            assert user.restored
        finally:
            user.hang_up()

    return at_terminal


@pytest.fixture
def through_files(tmp_path):
    """Runs line mode on these bytes, and gives its outcome and what it printed."""

    async def through_files(session, data, **arguments):
        source = tmp_path / "stdin"
        target = tmp_path / "stdout"
        source.write_bytes(data)
        with (
            source.open("rb") as stdin,
            target.open("wb") as stdout,
            standard_streams(stdin.fileno(), stdout.fileno()),
        ):
            outcome = await run_repl(session, **arguments)
        return outcome, target.read_text()

    return through_files


@pytest.fixture
def start_elsewhere():
    """Have another client submit the lines, and leave once the state is as wanted."""

    async def start_elsewhere(session, *lines, until):
        other = session.attach(lambda _: None)
        session.start()
        for line in lines:
            other.send(core.Submit(line, follow_up=True))
        while not until(other.state):
            await asyncio.sleep(0.005)
        other.detach()

    return start_elsewhere
