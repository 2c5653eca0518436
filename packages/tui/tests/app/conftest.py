"""The dashboard under Textual's pilot, and the real command on a pseudo-terminal."""

import asyncio
import os
import re
import select
import subprocess
import sysconfig
import termios
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pyte
import pytest
from textual import events

from generalist.archive import FileArchive, Scope
from generalist.conformance import ScriptedServer
from generalist.core import (
    Agent,
    AssistantMessage,
    Gate,
    Reasoning,
    Session,
    Text,
    TextDelta,
    ToolCall,
)
from generalist.tools import builtin_tools
from generalist.tui import TuiSettings
from generalist.tui._app import Dashboard

COMMAND = [str(Path(sysconfig.get_path("scripts"), "generalist")), "--local=m"]
PATIENCE = 20


class Model:
    """Plays answers, calls and errors. In a list, an `asyncio.Event` is waited for."""

    name, model = "scripted", "tiny-1"

    def __init__(self, steps):
        self.steps, self.prompts = list(steps), []

    async def stream(self, request):
        self.prompts.append(request.messages[-1].text)
        step, content = self.steps.pop(0) if self.steps else "Noted.", []
        for item in step if isinstance(step, list) else [step]:
            if isinstance(item, asyncio.Event):
                await item.wait()
            elif isinstance(item, Exception):
                raise item
            elif isinstance(item, str | ToolCall):
                content.append(Text(item) if isinstance(item, str) else item)
                if isinstance(item, str):
                    yield TextDelta(item)
            else:
                content.append(Reasoning(item.text))
                yield item
        yield AssistantMessage(tuple(content))

    async def aclose(self):
        pass


class User:
    def __init__(self, pilot, session, model):
        self.pilot, self.app, self.session, self.prompts = pilot, pilot.app, session, model.prompts

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def draft(self):
        return self.app.board.composer.draft.whole

    async def press(self, *keys):
        for key in keys:  # the pilot's own press rests after each key
            self.app.post_message(events.Key(key, None))
        await self.pilot.pause(0)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0)

    async def say(self, text, *expected, key="enter"):
        await self.paste(text)
        await self.press(key)
        await self.see(*expected)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.app.crash is None
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.01)

    async def see(self, *texts):
        await self.until(lambda: all(text in self.text for text in texts))

    async def see_no(self, text):
        await self.until(lambda: text not in self.text)


@pytest.fixture
def dashboard(tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @asynccontextmanager
    async def dashboard(*steps, tools=(), policy="yolo", size=(80, 24), prompt="", **settings):
        model, archive = Model(steps), FileArchive(home / "history", Scope.project(tmp_path))
        agent = Agent(model, tools, gate=Gate(policy=policy))
        async with Session(agent, archive=archive, user_tools=builtin_tools()) as session:
            app = Dashboard(session, TuiSettings(**settings), prompt)
            async with app.run_test(size=size) as pilot:
                yield User(pilot, session, model)
            if app.crash:
                raise app.crash

    return dashboard


class Screen(pyte.Screen):
    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    def __init__(self, command, cwd, env, size):
        self.raw = b""
        self.screen = Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.fd, self.child_side = os.openpty()
        termios.tcsetwinsize(self.fd, size[::-1])
        self._modes = termios.tcgetattr(self.fd)
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, preexec_fn=lambda: os.login_tty(self.child_side)
        )

    @property
    def text(self):
        return "\n".join(map(self.screen.row, range(self.screen.lines)))

    @property
    def restored(self):
        modes_off = not any(map(self.is_on, (1049, 1000, 1002, 1006, 2004)))
        keys_off = self.raw.count(b"\x1b[>1u") == self.raw.count(b"\x1b[<u")
        same_modes = termios.tcgetattr(self.fd) == self._modes
        return modes_off and keys_off and same_modes and not self.screen.cursor.hidden

    @property
    def bells(self):
        return re.sub(rb"\x1b\][^\x07]*\x07", b"", self.raw).count(b"\x07")

    def is_on(self, mode):
        return self.raw.rfind(b"\x1b[?%dh" % mode) > self.raw.rfind(b"\x1b[?%dl" % mode)

    def type(self, keys):
        data = keys if isinstance(keys, bytes) else keys.encode()
        while data:
            data = data[os.write(self.fd, data[:1024]) :]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while self.read(0) or not condition():
            assert time.monotonic() < deadline, self.text
            self.read(0.01)

    def see(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        termios.tcsetwinsize(self.fd, (lines, columns))

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.process.returncode

    def hang_up(self):
        for fd in (self.fd, self.child_side):
            os.close(fd)
        self.fd = None

    def close(self):
        self.process.terminate()
        if self.fd is not None:
            self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        self.process.kill()

    def read(self, seconds):
        data = os.read(self.fd, 65_536) if select.select([self.fd], [], [], seconds)[0] else b""
        self.raw += data
        self._stream.feed(data.replace(b"\x1b[<u", b""))  # pyte would print the u
        return data


@pytest.fixture
def command():
    return COMMAND


@pytest.fixture
def launch(tmp_path):
    """Starts the command against a server that plays the steps. `terminal.prompts()` asks it."""
    terminals, servers = [], []

    def launch(*steps, arguments=(), program=COMMAND, size=(80, 24), **variables):
        server = ScriptedServer(*steps).__enter__()
        servers.append(server)
        env = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "VISUAL": ""}
        env |= {"OPENAI_BASE_URL": server.openai_url} | variables
        terminal = Terminal([*program, *arguments], tmp_path, env, size)
        terminal.prompts = lambda: [r.body["messages"][-1]["content"] for r in server.requests]
        terminals.append(terminal)
        return terminal

    yield launch
    for terminal in terminals:
        terminal.close()
    for server in servers:
        server.__exit__(None, None, None)
        assert server.rejections == []
