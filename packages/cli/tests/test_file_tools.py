"""What the file tools tell a model, through the real command."""

import subprocess

import pytest

from generalist.conformance import Call, Reply

pytestmark = pytest.mark.integration

CALLS = [
    ("grep", {"pattern": "ERROR"}, "[grep was cut at 2,000 matches"),
    ("grep", {"pattern": "kept", "glob": "*.py", "context": 1}, "lib/core.py-1-a\nlib/core.py:2:"),
    ("glob", {"pattern": "app/[id]/*.tsx"}, "app/[id]/page.tsx"),
    ("read_file", {"path": "lib/core.py", "line_numbers": True}, "     2\tkept"),
    ("read_file", {"path": "9.41 AM.txt"}, r'"9.41\u202fAM.txt"'),
    ("write_file", {"path": "9.41 AM.txt", "content": ""}, "Nothing was written"),
    ("write_file", {"path": "a.tex", "content": "\frac"}, r"control characters (\f)"),
    ("edit_file", {"path": "lib/core.py", "old": "     2\tkept", "new": ""}, "line numbers"),
    ("edit_file", {"file_path": "a", "old_string": "a", "new_string": "b"}, "new"),
]


@pytest.fixture(params=["yolo", "scoped"])
def run(request, user):
    files = {
        "log": "ERROR\n" * 5_000,
        ".gitignore": "lib/\n",
        "lib/core.py": "a\nkept\n",
        "app/[id]/page.tsx": "",
        "9.41\u202fAM.txt": "",
    }
    for name, text in files.items():
        (user.project / name).parent.mkdir(parents=True, exist_ok=True)
        (user.project / name).write_text(text)
    subprocess.run("git init -q && git add -f .", shell=True, cwd=user.project, check=True)

    def results():
        assert user.main("run", "--local", "m", "--policy", request.param, "Go").returncode == 0
        return [m["content"] for m in user.sent["messages"] if m["role"] == "tool"]

    return results


def test_in_scripts(run, server, script):
    form = "try:\n    print(tools.{}(**{!r}))\nexcept Exception as error:\n    print(error)"
    scripts = [script(form.format(name, arguments)) for name, arguments, _ in CALLS]
    counting = "print(len(tools.grep('ERROR').splitlines()))\n_ = tools.write_file('r', '\\b')"
    server.play(*scripts, script(counting), "Done.", "Done.")
    *results, counted = run()
    for (*_, expected), result in zip(CALLS, results, strict=True):
        assert expected in result
    assert "tools.edit_file(path: str, old: str, new: str" in results[-1]
    assert counted.startswith("2000\n")
    assert "[grep was cut at 2,000 matches" in counted
    assert "raw string" in counted


def test_as_direct_calls(run, user, server):
    user.configure("[agent]\ncode_mode = false")
    server.play(*(Reply("", [Call(name, given)]) for name, given, _ in CALLS), "Done.", "Done.")
    results = run()
    for (*_, expected), result in zip(CALLS, results, strict=True):
        assert expected in result
    assert "It takes: path, old, new, all." in results[-1]
