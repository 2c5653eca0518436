"""Deleting a conversation takes with it all else that holds its text."""

import json
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from pseudo_terminal import PseudoTerminal

RUN = ("--local", "m", "--policy", "yolo")
SETTINGS = '[compression]\nenabled = true\n[memory]\nrecall = "auto"\n'


@pytest.fixture
def talk(user, server, script, tmp_path):
    (tmp_path / "tmp").mkdir()
    user.env["TMPDIR"] = str(tmp_path / "tmp")
    user.configure(SETTINGS)
    user.main("memory", "resume")

    def talk(topic):
        """Its long output is saved, also that of a subagent, and its repeated lines are shaped."""
        flood = script(f"print(*range(9000), sep=' {topic} ')")
        repeats = script(f"print('INFO {topic} is the same again\\n' * 300)")
        subagent = script("tools.subagent('Look')")
        server.play(flood, repeats, subagent, flood, "Seen.", "Noted.")
        assert user.main("run", *RUN, topic).returncode == 0
        return json.loads(user.main("sessions", "list", "--json").stdout)[0]["id"]

    return talk


@pytest.fixture
def holders(user, tmp_path):
    def holders(word):
        files = [*user.home.rglob("*"), *(tmp_path / "tmp").rglob("*")]
        return {path for path in files if path.is_file() and word.encode() in path.read_bytes()}

    return holders


@pytest.mark.parametrize("how", ["sessions delete", "/history forget"])
def test_nothing_of_it_is_left_and_others_keep_theirs(user, talk, holders, how):
    doomed = talk("zanzibar")
    talk("marmalade")
    others = holders("marmalade")
    assert len(holders("zanzibar")) >= 5

    if how == "sessions delete":
        said = user.main("sessions", "delete", doomed, "--yes").stderr
    else:
        command = [Path(sys.executable).with_name("generalist-repl"), *RUN]
        with closing(PseudoTerminal(command, user.project, user.env, (250, 24))) as terminal:
            terminal.see("yolo")
            terminal.type(f"/history forget {doomed}\r")
            terminal.see("Delete it")
            time.sleep(1)  # A question takes no answer that may have been typed ahead.
            terminal.type("2\r")
            terminal.see("is deleted")
            said = terminal.text

    assert holders("zanzibar") == set()
    assert holders("marmalade") >= others
    for part in ("its episodes (1)", "its saved output (2)", "the originals of its shaped results"):
        assert part in said


def test_output_is_found_in_another_temporary_folder_and_under_its_old_name(
    user, talk, holders, tmp_path
):
    doomed = talk("zanzibar")
    [journal] = user.home.rglob(f"{doomed}.jsonl")
    text = journal.read_text()
    [named] = [path for path in (tmp_path / "tmp").glob("*.txt") if path.name in text]
    old_name = named.name.replace(f"{doomed}-", "")
    journal.write_text(text.replace(named.name, old_name))
    named.rename(named.with_name(old_name))

    user.main("sessions", "delete", doomed, "--yes", env={"TMPDIR": str(user.project)})
    assert holders("zanzibar") == set()


def test_it_says_so_when_memory_could_not_be_reached(user, talk):
    doomed = talk("zanzibar")
    (user.home / ".generalist/memory/scoped-episodes.sqlite3").write_text("damaged" * 100)
    done = user.main("sessions", "delete", doomed, "--yes")
    assert done.returncode == 1
    assert "with its saved output" in done.stderr
    assert "some of its text remains" in done.stderr
