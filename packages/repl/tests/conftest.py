"""The real command, on a real pseudo-terminal that is read through a terminal emulator."""

import os
import select
import subprocess
import sysconfig
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte
import pytest

from generalist.conformance import ScriptedServer

COMMAND = [str(Path(sysconfig.get_path("scripts"), "generalist-repl")), "--local=m"]
PATIENCE = 30


class ScreenWithScrollback(pyte.Screen):
    def __init__(self, columns, lines):
        super().__init__(columns, lines)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    """It never answers a request for the cursor's position."""

    def __init__(self, command, cwd, env, size):
        self.raw = b""
        self.screen = ScreenWithScrollback(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.fd, self._child_side = os.openpty()
        termios.tcsetwinsize(self.fd, size[::-1])
        self._modes = termios.tcgetattr(self.fd)
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, preexec_fn=lambda: os.login_tty(self._child_side)
        )

    @property
    def visible(self):
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip()

    @property
    def text(self):
        return "\n".join([*self.screen.scrollback, self.visible])

    @property
    def draft(self):
        """The row that holds the cursor, without the prompt's mark."""
        return self.screen.row(self.screen.cursor.y)[2:]

    @property
    def restored(self):
        paste_is_off = self.raw.rfind(b"\x1b[?2004l") >= self.raw.rfind(b"\x1b[?2004h")
        same_modes = termios.tcgetattr(self.fd) == self._modes
        return paste_is_off and same_modes and not self.screen.cursor.hidden

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.fd, data[:1024]) :]

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while self._read(0) or not condition():
            assert time.monotonic() < deadline, self.text
            self._read(0.01)

    def see(self, *texts):
        self.until(lambda: all(text in self.text for text in texts))

    def see_draft(self, draft):
        self.until(lambda: self.draft == draft)

    def see_idle(self):
        self.until(lambda: "% context" in self.visible and "interrupts" not in self.visible)

    def say(self, line, *expected):
        self.type(f"{line}\r")
        self.see(*expected)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        termios.tcsetwinsize(self.fd, (lines, columns))

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.process.returncode

    def hang_up(self):
        for fd in (self.fd, self._child_side):
            os.close(fd)
        self.fd = None

    def close(self):
        self.process.terminate()
        if self.fd is not None:
            self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        self.process.kill()

    def _read(self, seconds):
        data = os.read(self.fd, 65_536) if select.select([self.fd], [], [], seconds)[0] else b""
        self.raw += data
        self._stream.feed(data)
        return data


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)
        yield server
    assert server.rejections == []


@pytest.fixture
def prompts(server):
    """The last message of each request so far."""
    return lambda: [request.body["messages"][-1]["content"] for request in server.requests]


@pytest.fixture
def command():
    return COMMAND


@pytest.fixture
def launch(server, tmp_path):
    terminals = []

    def launch(*arguments, size=(100, 30), program=COMMAND, **variables):
        env = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "VISUAL": ""}
        env |= {"TERM_PROGRAM": "", "VTE_VERSION": ""} | variables
        terminals.append(Terminal([*program, *arguments], tmp_path, env, size))
        return terminals[-1]

    yield launch
    for terminal in terminals:
        terminal.close()
