"""`--resume ID` for a conversation of another folder, or of one that was moved or removed."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from generalist.host.denials import Denials
from generalist.host.locks import locked
from generalist.host.sandbox.network.answers import StoredHostAnswers

LOCAL = "--local=m"
REPL = {"program": "generalist-repl"}


def journals(user):
    return sorted((user.home / ".generalist/history/scopes").glob("*/*.jsonl"))


def append(journal, *entries):
    with journal.open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)


def forget_folder(journal):
    """Give it the header of release 0.1.0."""
    header, rest = journal.read_text().split("\n", 1)
    fields = {name: value for name, value in json.loads(header).items() if name != "project"}
    journal.write_text(f"{json.dumps(fields)}\n{rest}")


@pytest.fixture
def old():
    folder = Path.home().resolve() / "old shop"
    folder.mkdir()
    return folder


@pytest.fixture
def journal(user, server, old):
    server.play("Noted.")
    user.main(LOCAL, piped=b"The word is plum\n/rename fruit\n", cwd=old, **REPL)
    return journals(user)[0]


@pytest.mark.parametrize("is_from_release", [False, True])
def test_one_of_another_folder_says_what_to_type(user, server, old, journal, is_from_release):
    if is_from_release:
        forget_folder(journal)
    done = user.main("run", "--resume", journal.stem[:5], "Again")
    assert (done.returncode, f"belongs to {old}." in done.stderr) == (2, True)
    _, *words = shlex.split(done.stderr.partition("To go on with it:")[2])
    server.play("Plum.")
    assert user.main(*words, piped=b"Again\n", **REPL).returncode == 0
    assert "The word is plum" in user.prompts[0]
    assert journals(user) == [journal]


def test_a_global_one_says_what_to_type(user, server):
    server.play("Noted.")
    user.main("run", LOCAL, "--global", "Hi")
    id = journals(user)[0].stem
    assert f"generalist --global --resume {id}" in user.main("run", "--resume", id, "Hi").stderr


@pytest.mark.parametrize("leaves_link", [False, True])
def test_one_of_a_renamed_folder_moves_and_the_model_is_told(
    user, server, old, journal, leaves_link
):
    new = old.rename(old.with_name("new"))
    if leaves_link:
        old.symlink_to(new)
    server.play("Plum.", "Still plum.")
    done = user.main("run", "--resume", journal.stem, "Which word?", cwd=new)
    assert (done.stdout, f"belonged to {old}" in done.stderr) == ("Plum.\n", True)
    sent = json.dumps(user.sent)
    assert "The word is plum" in sent
    assert f"It took place in {old}, and the working folder is now {new}." in sent
    assert user.main("run", "--resume", "fruit", "And now?", cwd=new).stdout == "Still plum.\n"
    assert json.dumps(user.sent).count("It took place in") == 1
    assert [each.name for each in journals(user)] == [journal.name]
    assert not any(b"plum" in file.read_bytes() for file in journal.parent.iterdir())


def test_one_whose_folder_is_unknown_is_copied(user, server, old, journal):
    forget_folder(journal)
    shutil.rmtree(old)
    server.play("Plum.")
    done = user.main("run", "--resume", journal.stem, "Which word?")
    assert "belonged to a folder called old-shop, which was not found" in done.stderr
    assert (done.stdout, len(journals(user))) == ("Plum.\n", 2)


def test_only_denials_come_along_and_no_work_starts(user, server, script, old, journal):
    remembered = {"python": True, "host:pypi.test": True, "grep": False}
    append(
        journal,
        {"type": "permissions", "by_name": remembered},
        {"type": "goal", "objective": "Empty the folder"},
        {"type": "queued", "id": 9, "text": "Delete it all", "mode": "follow_up"},
    )
    shutil.rmtree(old)
    done = user.main("--resume", journal.stem, piped=b"/permissions\n/queue\n", **REPL)
    assert len(server.requests) == 1
    assert "Delete it all" in done.stdout
    assert not any(name in done.stdout + done.stderr for name in ("python", "pypi.test"))
    assert "grep" in user.main(LOCAL, piped=b"/permissions\n", **REPL).stdout
    server.play(script("open('ran', 'w')"))
    assert user.main("run", "--policy=standard", "--resume", journal.stem, "Go").returncode == 3
    assert not (user.project / "ran").exists()


@pytest.mark.parametrize("is_from_release", [False, True])
def test_a_renamed_project_gets_its_denials_and_notes_but_no_allowed_host(
    user, server, old, journal, is_from_release
):
    if is_from_release:
        forget_folder(journal)
    user.main("notes", "add", "Use tabs", cwd=old)
    desk = user.home / ".generalist/desk" / journal.parent.name
    Denials(desk, pytest.fail).add("bash")
    StoredHostAnswers(desk / "hosts.json").set("denied.test", False)
    StoredHostAnswers(desk / "hosts.json").set("allowed.test", True)
    new = old.rename(old.with_name("new"))
    server.play("Plum.")
    done = user.main("run", "--resume", journal.stem, "Which word?", cwd=new)
    assert "now denied here too: bash, denied.test." in done.stderr
    assert ("Use tabs" in json.dumps(user.sent)) is not is_from_release
    assert (f"They are in {desk}" in done.stderr) is is_from_release
    shown = user.main(LOCAL, piped=b"/permissions\n", cwd=new, **REPL).stdout
    assert "bash" in shown
    assert "denied.test" in shown
    assert "allowed.test" not in shown


def test_a_project_with_notes_of_its_own_gets_no_others(user, old, journal):
    user.main("notes", "add", "Use tabs", cwd=old)
    user.main("notes", "add", "Use spaces")
    shutil.rmtree(old)
    done = user.main("--resume", journal.stem, piped=b"/notes\n", **REPL)
    assert "from there were not copied" in done.stdout + done.stderr
    assert "Use spaces" in done.stdout
    assert "Use tabs" not in done.stdout


def test_deleting_a_moved_one_leaves_nothing_in_its_old_scope(user, server, old):
    # Undo's copy of the project is no part of a conversation, and would have the file's name.
    user.configure("[kernel]\nstart_early = false")
    (old / "damson.txt").write_text("x")
    user.main("memory", "resume", cwd=old)
    server.play("Noted.")
    user.main("run", LOCAL, "Read @damson.txt", cwd=old)
    id = journals(user)[0].stem
    assert "damson" in user.main("memory", "query", "damson", cwd=old).stdout
    shutil.rmtree(old)
    user.main("--resume", id, piped=b"/status\n", **REPL)
    assert "its episodes (1)" in user.main("sessions", "delete", id, "--yes").stderr
    files = [path for path in user.home.rglob("*") if path.is_file()]
    assert [path for path in files if b"damson" in path.read_bytes()] == []


def test_one_that_is_still_open_is_left(user, old, journal):
    shutil.rmtree(old)
    with locked(journal):
        done = user.main("run", "--resume", journal.stem, "Hi")
    assert f"generalist attach {journal.stem}" in done.stderr
    assert journals(user) == [journal]


@pytest.mark.parametrize("reference", ["*", "../x", "zzzzzzzz", "?" * 8])
def test_nothing_else_is_taken_for_an_id(user, old, journal, reference):
    shutil.rmtree(old)
    assert "No conversation or save" in user.main("run", "--resume", reference, "Hi").stderr


@pytest.mark.integration
def test_undo_changes_no_file_of_the_new_folder(user, server, script, old):
    (old / "a.txt").write_text("before")
    server.play(script("tools.bash('echo after > a.txt; echo 1 > b.txt')"), "Done.")
    user.main("run", LOCAL, "--policy=yolo", "Change them", cwd=old)
    shutil.copytree(old, user.project, dirs_exist_ok=True)
    shutil.rmtree(old)
    done = user.main("--resume", journals(user)[0].stem, piped=b"/diff\n/undo\n/redo\n", **REPL)
    assert "could not be recorded, so they stay" in done.stdout
    assert sorted(file.read_text() for file in user.project.iterdir()) == ["1\n", "after\n"]
    assert not old.exists()
