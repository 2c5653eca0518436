"""`/connect`, in each front end."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from pseudo_terminal import PseudoTerminal

KEY = "sk-new-0123456789"


@pytest.mark.parametrize(
    ("program", "kind"),
    [("generalist", "xterm"), ("generalist-repl", "xterm"), ("generalist-repl", "dumb")],
)
def test_a_key_is_hidden_and_works_at_once(user, server, program, kind):
    keys = user.home / ".generalist.env"
    keys.write_text("OPENAI_API_KEY=sk-wrong-key\n")
    server.play("Connected.")
    command = [Path(sys.executable).with_name(program), "/connect openai"]
    env = user.env | {"TERM": kind}
    with closing(PseudoTerminal(command, user.project, env, (100, 30))) as terminal:
        terminal.see("Key for openai")
        terminal.type(f"{KEY}x\x7f\r")
        terminal.see("Stored as")
        terminal.type("/model openai m\r")
        terminal.see("Now using")
        terminal.type("hello\r")
        terminal.see("Connected.")
        terminal.type("/exit\r")
        assert terminal.exit_status() == 0
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    files = (path for path in user.home.rglob("*") if path.is_file())
    assert [path for path in files if KEY.encode() in path.read_bytes()] == [keys]
    assert b"sk-new" not in terminal.raw
