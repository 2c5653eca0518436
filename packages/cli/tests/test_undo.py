"""Undo and `generalist checkpoints`, through the real commands."""

import re

import pytest

pytestmark = pytest.mark.integration
OPTIONS = ("--local", "m", "--policy", "yolo")


@pytest.fixture
def changed(user, server, script):
    (user.project / "kept.txt").write_bytes(b"old\r\n")
    server.play(script("tools.bash('echo new > kept.txt; echo 1 > made.txt')"), "Done.")
    assert user.main("run", *OPTIONS, "Change them").returncode == 0


@pytest.mark.usefixtures("changed")
def test_what_a_shell_command_did_is_shown_and_undone_by_a_later_process(user):
    def command(line):
        done = user.main(*OPTIONS, "--continue", program="generalist-repl", piped=line.encode())
        return " ".join((done.stdout + done.stderr).split())

    assert "+new" in command("/diff\n")
    assert "Restored: kept.txt. Deleted: made.txt." in command("/undo\n")
    assert [(p.name, p.read_bytes()) for p in user.project.iterdir()] == [("kept.txt", b"old\r\n")]
    command("/redo\n")
    assert (user.project / "made.txt").exists()


@pytest.mark.usefixtures("changed")
def test_checkpoints_are_listed_and_pruned_after_asking(user):
    assert "before a turn  kept.txt, made.txt" in user.main("checkpoints").stdout
    assert user.main("checkpoints", "prune", piped=b"n\n").returncode == 3
    assert len(user.main("checkpoints", "list").stdout.splitlines()) == 1
    assert "Deleted 1 checkpoint " in user.main("checkpoints", "prune", "--yes").stderr
    assert "no checkpoints" in user.main("checkpoints", "list").stderr


@pytest.mark.usefixtures("changed")
def test_what_an_undo_replaced_can_be_had_back_after_the_next_prompt(user, server):
    server.play("Hello.")
    done = user.main(*OPTIONS, "--continue", program="generalist-repl", piped=b"/undo\nhello\n")
    id = re.search(r"checkpoints\s+show\s+(\w+)", done.stdout + done.stderr)[1]
    assert "-new" in user.main("checkpoints", "show", id).stdout
    assert user.main("checkpoints", "show", id, "made.txt").stdout == "1\n"
    (user.project / "kept.txt").write_text("mine")
    asked = user.main("checkpoints", "restore", id, piped=b"n\n")
    assert (asked.returncode, "Changed again since: kept.txt" in asked.stderr) == (3, True)
    assert [(user.project / name).read_text() for name in ("kept.txt", "made.txt")] == [
        "mine",
        "1\n",
    ]
    assert user.main("checkpoints", "restore", "--yes", id, "kept.txt").returncode == 0
    assert (user.project / "kept.txt").read_text() == "new\n"


@pytest.mark.parametrize("policy", ["yolo", "scoped"])
def test_an_ignored_file_that_a_file_tool_overwrote_goes_back(user, server, script, policy):
    options = ("--local", "m", "--policy", policy)
    (user.project / ".gitignore").write_text("local.cfg\n")
    (user.project / "local.cfg").write_text("mine")
    server.play(script("tools.write_file('local.cfg', tools.read_file('local.cfg') * 2)"), "Done.")
    user.main("run", *options, "Change it")
    done = user.main(*options, "--continue", program="generalist-repl", piped=b"/undo\n")
    assert "Restored: local.cfg. What this" in " ".join((done.stdout + done.stderr).split())
    assert (user.project / "local.cfg").read_text() == "mine"
