"""The prompt that takes typing before the front end and the session have loaded."""

import asyncio
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from generalist.archive import FileArchive, Scope
from generalist.core import AssistantMessage, Text, UserMessage
from generalist.core._internal import Rewind
from pseudo_terminal import PseudoTerminal

# With this, the session process does nothing until there is a file named `go`.
HOLDER = """
import os, sys, time
if sys.orig_argv[-1].endswith("generalist_session.py"):
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "go")):
        time.sleep(0.01)
"""
READY = "% context"
LEFT = "\x1b[D"
DOWN = "\x1b[B"
SHIFT_HOME = "\x1b[1;2H"
both = pytest.mark.parametrize("program", ["generalist", "generalist-repl"])


class HeldStart(PseudoTerminal):
    """A command whose session process waits until it is let go."""

    def __init__(self, command, user, folder, env):
        self._folder = folder
        (folder / "sitecustomize.py").write_text(HOLDER)
        env = user.env | {"TERM": "xterm-256color", "PYTHONPATH": str(folder)} | env
        super().__init__(command, user.project, env, (100, 24))

    @property
    def last_words(self):
        """What was printed after the terminal was given back."""
        return self.raw.rpartition(b"\x1b[?2004l")[2].decode()

    def let_go(self):
        (self._folder / "go").touch()

    def looks(self, *rows):
        """The cells of these rows. A blank one has no colour of its own but its background."""
        cells = [self.screen.buffer[y][x] for y in rows for x in range(self.screen.columns)]
        return [(cell.bg, cell.reverse) if cell.data == " " else cell for cell in cells]


@pytest.fixture
def start(user, tmp_path):
    def start(program, *flags, **env):
        folder = tmp_path / "holder"
        folder.mkdir()
        command = [Path(sys.executable).with_name(program), *(flags or ["--local=m"])]
        terminal = stack.enter_context(closing(HeldStart(command, user, folder, env)))
        terminal.see("Starting")
        return terminal

    with ExitStack() as stack:
        yield start


@both
def test_all_that_is_typed_arrives_in_order_and_enter_sends_it(user, start, program):
    user.server.play("Answered.")
    terminal = start(program)
    terminal.type("cafx\x7fé \x1b[200~!one\rtwo\x1b[201~")
    terminal.see("› café !one\n", "two")
    terminal.type("\r")
    terminal.see("then sending: café")
    terminal.type(f"ac{LEFT}b")
    terminal.see("› ac")
    terminal.let_go()
    terminal.see("Answered.", "› abc")
    assert user.prompts == ["café !one\ntwo"]
    terminal.process.terminate()
    terminal.exit_status()
    assert terminal.restored


@pytest.mark.parametrize(
    ("settings", "env"),
    [
        ("", {}),
        ('[tui]\ntheme = "light"', {"COLORTERM": "truecolor"}),
        ("", {"NO_COLOR": "1"}),
    ],
    ids=["256 colours", "light", "no colour"],
)
def test_the_real_dashboard_takes_its_place_with_no_change(user, start, settings, env):
    user.configure(settings)
    terminal = start("generalist", **env)
    terminal.type("draft")
    terminal.see("› draft")
    rows = (18, 20, 21, 22)
    before = terminal.looks(*rows)
    terminal.raw = b""
    terminal.let_go()
    terminal.see(READY, "Enter send")
    terminal.until(lambda: terminal.looks(*rows) == before)
    assert b"Ask anything" not in terminal.raw, "A frame came without the draft."
    assert b"\x1b[?1049" not in terminal.raw, "The screen was cleared."


def test_line_mode_takes_its_place_even_if_it_was_chosen_by_a_setting(user, start):
    user.configure("[tui]\nterminal_scroll_mode = true")
    terminal = start("generalist")
    terminal.type("one\ntwo")
    terminal.see("two\n  Starting")
    before = (terminal.looks(0, 1, 2), terminal.screen.cursor.x, terminal.screen.cursor.y)
    terminal.let_go()
    terminal.see(READY)
    cursor = terminal.screen.cursor
    terminal.until(lambda: (terminal.looks(0, 1, 2), cursor.x, cursor.y) == before)
    assert "Starting" not in terminal.text


@both
def test_nothing_that_was_typed_answers_the_question_of_trust(user, start, program):
    settings = user.project / ".generalist/config.toml"
    settings.parent.mkdir()
    settings.write_text('[policy]\nallow = ["bash"]\n')
    terminal = start(program)
    terminal.type(f"y\r{DOWN}\r{DOWN}2\r")
    terminal.see("then sending: y")
    terminal.let_go()
    choosing = "Enter choose" if program == "generalist" else "or number, then Enter"
    terminal.see("Trust this project", choosing)
    assert "until you trust it" in user.main("config", "show", "policy").stderr
    assert not user.server.requests


def test_what_was_typed_outlasts_the_choice_of_a_model(user, start):
    user.server.play("Answered.")
    terminal = start("generalist", "--provider=anthropic", OLLAMA_HOST=user.server.anthropic_url)
    terminal.type("my words\r")
    terminal.see("then sending: my words")
    terminal.let_go()
    terminal.see("Which model", "scripted, on 127.0.0.1")
    terminal.type("\r")
    terminal.see("Answered.")
    assert user.prompts == ["my words"]


@both
def test_an_error_is_readable_and_the_text_is_given_back(user, start, program):
    user.configure("[tui")
    terminal = start(program)
    terminal.type(f"my {LEFT}words")
    terminal.see("› my")
    terminal.let_go()
    assert terminal.exit_status() == 2
    assert terminal.restored
    said = terminal.last_words
    assert "generalist: " in said
    assert "config.toml" in said
    assert said.endswith("it was not sent:\r\nmy words\r\n")


@both
@pytest.mark.parametrize("how", ["Ctrl+C", "SIGTERM"])
def test_leaving_restores_the_terminal(user, start, program, how):
    terminal = start(program)
    if how == "Ctrl+C":
        terminal.type("never mind\r\x03")
    else:
        terminal.process.terminate()
    assert terminal.exit_status() == 130
    assert terminal.restored
    assert "Starting" not in terminal.last_words
    assert b"Traceback" not in terminal.raw


def store_long(user, *last):
    """Returns the journal of a conversation that is too long to be read in a moment."""
    entries = []
    for turn in range(300):
        answer = AssistantMessage((Text(f"{'filler ' * 300}\n\nAnswer **{turn}**."),))
        entries += [UserMessage(f"Question {turn}?"), answer]

    async def store():
        archive = FileArchive(user.home / ".generalist/history", Scope.project(user.project))
        archive.create([*entries, *last])
        await archive.aclose()

    asyncio.run(store())
    (journal,) = user.home.glob(".generalist/history/scopes/*/*.jsonl")
    return journal


@both
def test_the_end_of_a_long_conversation_is_drawn_before_it_is_read(user, start, program):
    store_long(user)
    terminal = start(program, "--local=m", "--continue")
    terminal.see("Answer 299.")
    terminal.type("next")
    terminal.see("› next")
    terminal.raw = b""
    terminal.let_go()
    terminal.see(READY, "Answer 299.")
    assert b"What shall we work on" not in terminal.raw
    assert terminal.text.count("Answer 299.") == 1
    if program == "generalist":
        terminal.type(SHIFT_HOME)
        terminal.see("Question 0?")


@both
def test_damage_far_from_the_end_still_stops_a_resume(user, start, program):
    journal = store_long(user)
    damaged = journal.read_bytes().replace(b'"Question 1?"', b'"Question 1?')
    journal.write_bytes(damaged)
    terminal = start(program, "--local=m", "--continue")
    terminal.see("Answer 299.")
    terminal.type("next\r")
    terminal.see("then sending: next")
    terminal.let_go()
    assert terminal.exit_status() == 1
    assert "(line 4) is damaged" in terminal.last_words
    assert "it was not sent:\r\nnext" in terminal.last_words
    assert journal.read_bytes() == damaged
    assert not user.server.requests


def test_a_turn_that_was_undone_is_not_drawn_early(user, start):
    store_long(
        user,
        Rewind(598, conversation=True, files=False),
        UserMessage("Instead?"),
        AssistantMessage((Text("This."),)),
    )
    terminal = start("generalist", "--local=m", "--continue")
    terminal.see("Instead?", "This.")
    assert b"299" not in terminal.raw
