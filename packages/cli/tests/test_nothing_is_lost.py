"""No default setting loses the user's work or keeps their secrets, through the real command."""

import json
import sqlite3
import time
import zlib
from contextlib import closing, suppress

import pytest

from generalist.conformance import Call, Reply

OPTIONS = ("--local", "m", "--policy", "yolo")
ENV = "DB_PASSWORD=tr0ub4dor-and-3\n"


@pytest.fixture
def run(user, server, script):
    def run(*codes, flags=()):
        """Returns what the model was told after each script."""
        server.play(*(script(code) if isinstance(code, str) else code for code in codes))
        server.play("Done.")
        assert user.main("run", *OPTIONS, *flags, "Go").returncode == 0
        messages = user.sent["messages"]
        return [message["content"] for message in messages if message["role"] == "tool"]

    return run


def type_in(user, *lines, flags=("--continue",)):
    done = user.main(*OPTIONS, *flags, piped="\n".join(lines).encode(), program="generalist-repl")
    return " ".join((done.stdout + done.stderr).split())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def copies(user):
    """The content of every file of which undo has a copy."""
    found = set()
    for path in user.home.rglob("checkpoints.sqlite3"):
        # A store that is only just being made has no tables yet.
        with closing(sqlite3.connect(path)) as database, suppress(sqlite3.OperationalError):
            rows = database.execute("SELECT data FROM copies")
            found |= {zlib.decompress(data).decode() for (data,) in rows}
    return found


def latest(user, *flags):
    return json.loads(user.main("sessions", "list", "--json", *flags).stdout)[0]["id"]


def test_a_file_that_the_model_has_not_read_is_not_overwritten(user, run):
    write(user.project, {"notes.txt": "one\ntwo\n", "empty.txt": ""})
    replace = "print(tools.write_file('notes.txt', 'mine'))"
    unread, edited, others, read = run(
        replace,
        f"tools.edit_file('notes.txt', 'one', '1')\n{replace}",
        "for name in ('empty.txt', 'new.txt') * 2: tools.write_file(name, name)",
        f"print(tools.read_file('notes.txt'))\n{replace}",
    )
    assert "you have not read it" in unread
    assert "you have not read it" in edited
    assert "Nothing was written" not in others
    assert "1\ntwo\n\nWrote 4 bytes" in read


def test_a_file_that_the_model_has_made_or_read_in_its_own_way_is_written(user, run):
    write(user.project, {f"src/{name}": name for name in "abcd"})
    *_, told = run(
        "for n in (1, 2): open(f'src/made{n}', 'w').write('x')",
        "from pathlib import Path\np = Path('src/a')\nprint(p.read_text())",
        "name = 'src/b'\nwith open(name) as file: print(file.read())",
        "print(tools.bash('cat src/c src/d 2>&1'))",
        "tools.bash('mv src/d src/e')",
        "for name in ('made1', 'a', 'b', 'c', 'e'): tools.write_file(f'src/{name}', 'new')",
    )
    assert "Nothing was written" not in told
    assert (user.project / "src/e").read_text() == "new"


def test_a_command_files_snippet_is_undone_with_its_turn(user, server, script):
    write(user.project, {"a.txt": "old\n"})
    write(user.home, {".generalist/commands/bump.md": "Check: !`echo new > a.txt`"})
    server.play("Fine.", script("tools.write_file('b.txt', 'b')"), "Done.")
    user.main("run", *OPTIONS, "/bump")
    assert "Restored: a.txt." in type_in(user, "/undo")
    assert "Restored: a.txt. Deleted: b.txt." in type_in(user, "/bump", "/undo")
    assert (user.project / "a.txt").read_text() == "old\n"


@pytest.mark.parametrize(
    "write_back", ["tools.write_file('dump.sql', text)", "open(name, 'w').write(text)"]
)
def test_a_mask_does_not_overwrite_a_secret_in_a_large_file(user, run, write_back):
    dump = ENV + "INSERT 1;\n" * 110_000
    write(user.project, {".env": ENV, "dump.sql": dump})
    look = "name = 'dump.sql'\nprint(tools.read_file(name)[:50])"
    _, told = run(look, f"text = 'DB_PASSWORD=[redacted]'\n{write_back}")
    assert "mask" in told
    assert (user.project / "dump.sql").read_text() == dump


def test_ignored_and_large_files_that_a_call_names_come_back(user, run):
    files = {f"out/{name}": name for name in ("a", "b", "c", "d", "e.tmp", "f", "deep/g")}
    files |= {
        ".gitignore": "out/\n*.log\n",
        "large.csv": "x" * 11_000_000,
        "run.log": "y" * 300_000,
    }
    write(user.project, files)
    run(
        "tools.bash('rm large.csv; echo new > run.log; cd out && echo new > a')",
        "import os\nos.remove('out/b')\nopen('out/c', 'w').write('new')",
        "tools.bash('cp .gitignore out/d; find . -name \"*.tmp\" -delete; rm -r ./out/de*/')",
        f"tools.bash('rm -rf {user.project}/out')",
    )
    assert "for good" not in type_in(user, "/undo")
    assert [name for name in files if (user.project / name).read_text() != files[name]] == []


def test_a_command_of_the_users_is_shown_and_undone(user):
    write(user.project, {"a.txt": "old\n"})
    assert "+new" in type_in(user, "!echo new > a.txt; touch b.txt", "!true", "/diff", flags=())
    assert "Restored: a.txt. Deleted: b.txt." in type_in(user, "/undo", "/undo")
    assert (user.project / "a.txt").read_text() == "old\n"
    type_in(user, "/redo")
    assert (user.project / "a.txt").read_text() == "new\n"


@pytest.mark.parametrize("flags", [(), ("--global",)])
def test_deleting_the_last_conversation_leaves_no_copy_of_any_file(user, run, tmp_path, flags):
    write(user.project, {".env": ENV})
    run("tools.bash('echo 1 > a.txt')", flags=flags)
    type_in(user, "/undo", "/redo", flags=("--continue", *flags))
    assert ENV in copies(user)
    (tmp_path / "elsewhere").mkdir()
    cwd = tmp_path / "elsewhere" if flags else None
    done = user.main("sessions", "delete", latest(user, *flags), "--yes", *flags, cwd=cwd)
    assert "its copies of files" in done.stderr
    assert copies(user) == set()


def test_copies_that_were_made_in_advance_go_with_a_conversation_that_made_no_call(user, server):
    write(user.project, {".env": ENV})

    def once_copied(request):
        while ENV not in copies(user):
            time.sleep(0.01)
        return Reply("Hello.")

    server.play(once_copied)
    user.main("run", *OPTIONS, "Hi")
    user.main("sessions", "delete", latest(user), "--yes")
    assert copies(user) == set()


def test_deleting_one_conversation_leaves_the_copies_that_others_need(user, server, script):
    def change(command):
        server.play(script(f"tools.bash({command!r})"), "Done.")
        user.main("run", *OPTIONS, command)
        return latest(user)

    write(user.project, {".env": ENV, "a.txt": "old"})
    doomed = change("rm .env")
    original = change("echo new > a.txt")
    type_in(user, "/fork")
    for id in (doomed, original):
        assert user.main("sessions", "delete", id, "--yes").returncode == 0
    assert copies(user) == {"old", "new\n"}
    assert "Restored: a.txt." in type_in(user, "/undo")


def test_a_mask_that_a_background_process_writes_is_taken_back(user, server, script, run):
    write(user.project, {".env": ENV, "late.sh": "echo DB_PASSWORD=[redacted] > .env"})
    start = "id = tools.process_start('until [ -e go ]; do sleep 0.01; done; sh late.sh')"

    def once_it_has_written(request):
        (user.project / "go").touch()
        while "[redacted]" not in (user.project / ".env").read_text():
            time.sleep(0.01)
        return script("print(1)")

    run(start, once_it_has_written)
    assert (user.project / ".env").read_text() == ENV
    assert "A program wrote a mask over a secret in .env" in json.dumps(user.sent)


def test_a_secret_that_one_call_makes_and_prints_is_stored_nowhere(user, run, tmp_path):
    (tmp_path / "tmp").mkdir()
    user.env["TMPDIR"] = str(tmp_path / "tmp")
    make = "echo API_TOKEN=$(echo 7fj2Kq9x)zP4w | tee .env; seq 20000"
    [told] = run(f"print(tools.bash({make!r}))")
    assert "All of it is in" in told
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    files += user.home.rglob("*.jsonl")
    assert [path.name for path in files if b"7fj2Kq9xzP4w" in path.read_bytes()] == [".env"]
    [saved] = (tmp_path / "tmp").glob("*.txt")
    assert saved.read_text().split() == ["API_TOKEN=[redacted]", *map(str, range(1, 20001))]


@pytest.mark.parametrize(
    "code",
    [
        "tools.write_file('api/a.txt', 'new')",
        "name = 'ap' + 'i/a.txt'\ntools.write_file(name, 'new')",
        "tools.bash('cd api && echo new > a.txt')",
        "open('api/a.txt', 'w').write('new')",
    ],
)
def test_a_folders_instructions_come_before_its_first_change(user, script, run, code):
    write(user.project, {"api/AGENTS.md": "Use tabs."})

    def again(request):
        assert not (user.project / "api/a.txt").exists()
        assert "Use tabs.\n\nNow make the call" in request.body["messages"][-1]["content"]
        return script(code)

    held_back, _ = run(code, again)
    assert "have instructions in api/AGENTS.md" in held_back
    assert (user.project / "api/a.txt").read_text().strip() == "new"


def test_instructions_that_the_model_has_had_hold_nothing_back(user, server):
    write(user.project, {"api/AGENTS.md": "Use tabs.", "api/a.txt": "old"})
    user.configure("[agent]\ncode_mode = false\n")
    edit = Call("edit_file", {"path": "api/a.txt", "old": "old", "new": "new"})
    server.play(Reply("", [Call("read_file", {"path": "api/a.txt"})]), "Seen.")
    server.play(Reply("", [edit]), "Done.")
    user.main("run", *OPTIONS, "Look")
    user.main("run", *OPTIONS, "--continue", "Edit")
    assert (user.project / "api/a.txt").read_text() == "new"
