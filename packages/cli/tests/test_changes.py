"""What a model is told after each script: the files that changed, and new errors in them."""

import json
import sys

import pytest

YOLO = ("run", "--local", "m", "--policy=yolo")


@pytest.fixture
def results(user, server, script):
    """Run scripts in one turn, and give the result of each as the model saw it."""

    def run(*scripts, arguments=YOLO):
        server.play(*map(script, scripts), "Done.", "Done, really.")
        assert user.main(*arguments, "go").returncode == 0
        return [each["content"] for each in user.sent["messages"] if each["role"] == "tool"]

    return run


def test_changes_are_named_however_they_were_made(user, results):
    for name in ("old.txt", "kept.txt", "moved.txt"):
        (user.project / name).write_text("one")
    expected = {
        "open('new.txt', 'w').write('x')": "[Created: new.txt.]",
        "tools.edit_file('kept.txt', 'one', 'two')": "[Changed: kept.txt.]",
        "tools.bash('rm old.txt')": "[Deleted: old.txt.]",
        "import os; os.renames('moved.txt', 'a/b/c.txt')": (
            "[Created: a/b/c.txt. Deleted: moved.txt.]"
        ),
        "open('a/b/c.txt', 'a').write('!'); raise SystemExit(1)": "[Changed: a/b/c.txt.]",
        "os.mkdir('empty')": "[Created: empty/.]",
        "open('kept.txt', 'w').write('two')": "[No project file changed.]",
        "open('brief', 'w').close(); os.remove('brief')": "[No project file changed.]",
        "def save(): pass": "[No project file changed.]",
    }
    assert [text.splitlines()[-1] for text in results(*expected)] == list(expected.values())


def test_many_changes_are_counted(results):
    (result,) = results("for n in range(2000): open(f'{n:04}.txt', 'w').close()")
    assert result.endswith("0009.txt and 1,990 more.]")


def test_what_the_user_changed_meanwhile_is_not_the_scripts_doing(user, server, script):
    def edit_then_reply(request):
        (user.project / "mine.txt").write_text("by hand")
        return script("print(2)")

    server.play(script("print(1)"), edit_then_reply, "Done.")
    user.main(*YOLO, "go")
    assert user.sent["messages"][-1]["content"].endswith("[No project file changed.]")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("a.py", "x = 1\n", "def f(:\n"), ("a.json", "{}", "{,}"), ("a.toml", "x = 1", "x = ")],
)
def test_a_new_syntax_error_is_reported_and_an_old_one_is_not(user, results, name, good, bad):
    (user.project / name).write_text(good)
    broken, moved, mended = results(
        *(f"open({name!r}, 'w').write({text!r})" for text in (bad, "\n" + bad, good))
    )
    assert f"[Syntax error in {name}, " in broken
    assert "Syntax error" not in moved + mended


def test_files_as_people_save_them_have_no_syntax_error(results):
    files = {"a.json": "\ufeff{}\r\n", "a.py": "\ufeffx = 1\r\n", "tsconfig.json": "{ // why\n}"}
    (result,) = results(f"for name, text in {files!a}.items(): open(name, 'w').write(text)")
    assert result.endswith("[Created: a.json, a.py, tsconfig.json.]")


def test_a_configured_command_checks_other_files_and_a_name_stays_a_name(user, results):
    user.configure('[checks]\ncommands = ["*.sh: bash -n"]')
    name = "$(touch oops).sh"
    good, bad = results(*(f"open({name!r}, 'w').write({text!r})" for text in ("true", "if true")))
    assert "fails" not in good
    assert "`bash -n` fails on" in bad
    assert "syntax error" in bad
    assert not (user.project / "oops").exists()


def test_a_check_with_no_command_is_refused(user):
    user.configure('[checks]\ncommands = ["*.js"]')
    done = user.main(*YOLO, "go")
    assert done.returncode == 2
    assert "GLOB: COMMAND" in done.stderr


EDIT = "tools.write_file('app.py', 'print(1)')"


@pytest.mark.parametrize(
    ("scripts", "reminders"),
    [
        ([EDIT], 1),
        ([EDIT, "print(tools.bash('cat app.py'))"], 1),
        ([f"tools.bash('{sys.executable} -V')", EDIT], 1),
        ([EDIT, f"tools.bash('{sys.executable} app.py')"], 0),
        ([f"{EDIT}; tools.bash('{sys.executable} app.py')"], 0),
        ([EDIT, "import app"], 0),
        (["tools.write_file('notes.md', 'words')"], 0),
        (["print(1)"], 0),
    ],
)
def test_one_reminder_comes_when_code_was_edited_and_not_run(user, results, scripts, reminders):
    results(*scripts)
    assert json.dumps(user.sent).count("You edited app.py, and nothing has run") == reminders


def test_a_small_model_is_not_invited_to_answer_after_a_block_that_did_nothing(user, server):
    server.play("```python\nx = 1\n```", "```python\nopen('a', 'w').close()\n```", "Done.")
    user.main("run", "--local", "m-3b", "--policy", "yolo", "--tool-format", "fenced", "go")
    told = [request.body["messages"][-1]["content"] for request in server.requests[1:]]
    assert ["Write a different block" in text for text in told] == [True, False]


def test_a_small_model_is_shown_its_edit(user, results):
    (user.project / "a.txt").write_text("one\ntwo\n")
    small = ("run", "--local", "m-3b", "--policy=yolo", "--tool-format=native")
    (result,) = results("open('a.txt', 'w').write('one\\n2\\n')", arguments=small)
    assert "The change to a.txt:\n one\n-two\n+2" in result
