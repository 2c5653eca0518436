"""The real command, on a real pseudo-terminal that is read through a terminal emulator."""

import os
import sysconfig
from pathlib import Path

import pytest

from generalist.conformance import ScriptedServer
from pseudo_terminal import PseudoTerminal

COMMAND = [str(Path(sysconfig.get_path("scripts"), "generalist-repl")), "--local=m"]


class Terminal(PseudoTerminal):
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

    def see_draft(self, draft):
        self.until(lambda: self.draft == draft)

    def see_idle(self):
        self.until(lambda: "% context" in self.visible and "interrupts" not in self.visible)

    def say(self, line, *expected):
        self.type(f"{line}\r")
        self.see(*expected)


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)
        yield server
    assert server.rejections == []


@pytest.fixture
def prompts(server):
    """The latest prompt in each request so far."""
    return lambda: [request.prompts[-1] for request in server.requests]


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
