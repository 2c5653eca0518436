"""Pasted text is never a command, whichever way it reaches the session."""

import pytest

from generalist.conformance import Failure, Reply

SHELL = "! touch ran"
LONG = SHELL + "\nl.12 \\foo" * 60


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


@pytest.fixture
def terminal(launch, tmp_path):
    terminal = launch()
    terminal.see_idle()
    yield terminal
    assert not (tmp_path / "ran").exists()


def test_a_paste_is_a_prompt(server, terminal, prompts):
    cases = [
        (paste(SHELL), SHELL),
        (paste(LONG), LONG),
        (paste(f"\n  {SHELL}"), f"  {SHELL}"),
        (paste("/clear"), "/clear"),
        (paste("\\!thin"), "\\!thin"),
        (f"{SHELL}\runmarked", f"{SHELL}\nunmarked"),
        (f"x{paste(SHELL)}\x01\x04", SHELL),  # The letter in front is deleted.
        (f"{paste(SHELL)}\x15\x19", SHELL),  # It is cut, and put back.
    ]
    for number, (keys, expected) in enumerate(cases):
        server.play(f"Reply {number}.")
        terminal.type(keys)
        terminal.until(lambda: terminal.draft.strip())
        terminal.say("", f"Reply {number}.")
        terminal.see_idle()
        assert prompts()[-1].strip() == expected.strip()


def test_a_typed_mark_still_begins_a_command(terminal, tmp_path):
    terminal.type(f"!{paste('echo 1/$((1+1))!')}")
    terminal.see_draft("!echo 1/$((1+1))!")
    terminal.say("", "1/2!")
    terminal.say(f"/help {paste('/queue')}", "Drop every item")
    terminal.say(f"!echo {'long ' * 15}$((6*7))", "42")


def test_a_paste_comes_back_as_a_prompt(server, terminal, prompts):
    server.play(Failure(400), "After F5.", "After Up.")
    terminal.say(paste(SHELL), "400")
    for key, reply in (("\x1b[15~", "After F5."), ("\x1b[A", "After Up.")):
        terminal.see_idle()
        terminal.type(key)
        terminal.see_draft(f"\\{SHELL}")
        terminal.say("", reply)


def test_a_paste_is_a_prompt_in_the_queue(server, terminal, prompts):
    server.play(Reply("Working on it", stall_after=3), "One.", "Two.")
    terminal.type("first\r")
    terminal.until(lambda: server.requests)
    terminal.type(f"{paste(SHELL)}\x1b\r")
    terminal.see("1 follow-up")
    terminal.type("other\x1b\r")
    terminal.see("2 follow-up")
    terminal.say("/queue edit 2", "Enter saves")
    terminal.say(f"\x15{paste('/clear')}", "is changed")
    terminal.type("\x03")
    terminal.see("2 paused")
    terminal.say("/queue resume", "Two.")
    assert [prompts()[1].endswith(SHELL), prompts()[2]] == [True, "/clear"]


def test_the_editor_makes_no_command_of_a_prompt(launch):
    terminal = launch(VISUAL="sh -c 'echo \"! touch ran\" > $0'")
    terminal.see_idle()
    terminal.type("\x07")
    terminal.see_draft(f"\\{SHELL}")


def test_several_lines_are_a_prompt_on_a_dumb_terminal(server, launch, prompts):
    server.play("Read.")
    terminal = launch(TERM="dumb")
    terminal.see(">")
    terminal.say(f"{SHELL}\rl.12", "Read.")
    assert prompts() == [f"{SHELL}\nl.12"]
