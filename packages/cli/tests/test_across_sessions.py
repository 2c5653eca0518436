"""What one session takes from another: stored keys and denials. And short ways of starting."""

import sys
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from generalist.conformance import Failure, Reply
from pseudo_terminal import PseudoTerminal

REPL = {"program": "generalist-repl"}


def test_a_key_stored_during_a_session_is_used_on_the_next_turn(user):
    keys = user.home / ".generalist.env"
    keys.write_text("OPENROUTER_API_KEY=the-old-key")

    def rotate(request):
        keys.write_text("OPENROUTER_API_KEY=the-new-key")
        return Failure(401)

    user.server.play(rotate, "Better.")
    user.main("--provider", "openrouter", "--model", "m", piped=b"one\ntwo\n", **REPL)
    sent = [request.headers["authorization"] for request in user.server.requests]
    assert sent == ["Bearer the-old-key", "Bearer the-new-key"]


def test_a_removed_key_is_not_sent_again(user):
    keys = user.home / ".generalist.env"
    keys.write_text("OPENROUTER_API_KEY=the-old-key")
    user.server.play(lambda request: keys.write_text("") or Reply("First."))
    done = user.main("--provider", "openrouter", "--model", "m", piped=b"one\ntwo\n", **REPL)
    assert len(user.server.requests) == 1
    assert "OPENROUTER_API_KEY" in done.stdout


def test_deny_always_holds_in_new_conversations_until_it_is_reset(user, script):
    user.server.play("Hello.", *[script("open('ran', 'w')")] * 4, "Ran.")
    user.main("--local=m", piped=b"hello\n/save older\n", **REPL)
    command = [Path(sys.executable).with_name("generalist-repl"), "--local=m", "go"]
    env = user.env | {"TERM": "xterm-256color"}
    with closing(PseudoTerminal(command, user.project, env, (100, 24))) as terminal:
        terminal.see("always deny")
        time.sleep(1)  # Keys that follow a question at once do not answer it.
        terminal.type("d")
        terminal.see("Deny only this call")
        terminal.type("2\r")
        terminal.see("denied")

    assert user.main("run", "--local=m", "--policy=yolo", "go").returncode == 3
    user.main("--local=m", "--policy=yolo", piped=b"/load older\n/clear\ngo\n", **REPL)
    user.main("--local=m", piped=b"/permissions reset python\n", **REPL)
    assert not (user.project / "ran").exists()
    assert user.main("run", "--local=m", "--policy=yolo", "go").returncode == 0


def test_a_skill_starts_by_its_own_name(user):
    user.server.play("Looking.")
    user.main("--local", "m", piped=b"/debugging the crash\n", **REPL)
    assert "Follow the attached skill, debugging.\n\nthe crash" in user.prompts[0]


def test_chat_takes_a_quoted_prompt_and_may_begin_one(user):
    user.server.play("One.", "Two.")
    user.main("chat", "--local=m", "fix the tests", piped=b"")
    assert user.prompts == ["fix the tests"]
    user.main("--local=m", "chat", "about", "cats", piped=b"")
    assert user.prompts == ["chat about cats"]


def test_a_variable_that_hides_a_setting_is_named(user):
    user.configure('[agent]\nmodel = "written"')
    assert user.main("status", env={"GENERALIST_MODEL": "written"}).stderr == ""
    assert "outranks [agent] model" in user.main("status", env={"GENERALIST_MODEL": "x"}).stderr


def test_the_version_is_the_packages(user):
    assert user.main("--version").stdout == f"generalist {version('generalist-cli')}\n"
