"""How a command line is read: which command it is, what is a prompt, help and completion."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from generalist.cli import main
from generalist.cli._commands.root import NOUNS


@pytest.mark.parametrize(
    ("words", "prompt"),
    [
        (["hello", "there"], "hello there"),
        (["chat", "hello there"], "hello there"),
        (["chat", "about", "this"], "chat about this"),
        (["update", "the", "README"], "update the README"),
        (["model", "this", "data"], "model this data"),
        (["memory", "leak", "in", "the", "parser"], "memory leak in the parser"),
        (["jobs", "list", "is", "far", "too", "slow"], "jobs list is far too slow"),
        (["--", "status"], "status"),
        (["--model", "status", "hello"], "hello"),
        (["run", "add", "-5", "to", "-1.5"], "add -5 to -1.5"),
        (["run", "- a list"], "- a list"),
        (["--max-turns", "2", "--policy=YOLO", "run", "go"], "go"),
    ],
)
def test_words_that_are_no_command_are_a_prompt(user, server, words, prompt):
    server.play("Ok.")
    assert user.main("--local=m", *words).returncode == 0
    assert user.prompts == [prompt]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("sessions", "sessions list, stop, resume, export or delete."),
        ("memory leak", "To send these words as a prompt, quote them."),
        ("memory show a b", "Too many words"),
        (
            "auth connect openai with this sk-hush",
            "auth list, status, login, logout, set or remove.",
        ),
        ("auth set openai sk-hush", "A key is never an argument"),
        ("channel pair telegram sk-hush", "Too many words"),
        ("status --jsn", "did you mean --json?"),
        ("run --model --json go", "--model needs a value"),
        ("run --max-turns 0 go", "a whole number above 0"),
        ("run --policy never go", "'standard', 'scoped', 'lockdown', 'yolo'"),
        ("run -c --resume a go", "Give one of them."),
    ],
)
def test_a_slip_is_one_line_and_reaches_no_model(user, server, line, said):
    done = user.main("--local=m", *line.split())
    assert (done.returncode, done.stdout, server.requests) == (2, "", [])
    assert said in done.stderr
    assert done.stderr.count("\n") == 1
    assert "hush" not in done.stderr


def test_help_has_the_daily_commands_first_and_every_noun(user):
    text = user.main("--help").stdout
    assert text.index("\n  run ") < text.index("\n  doctor ") < text.index("\n  backup ")
    folder = Path(sys.modules["generalist.cli._commands"].__file__).parent
    modules = {path.stem for path in folder.glob("*.py")}
    listed = {noun for section in NOUNS.values() for noun in section}
    assert modules - listed == {"__init__", "declaring", "root", "routing"}


@pytest.mark.parametrize(
    ("words", "nouns"), [(["--help"], set()), (["config", "path"], {"config"})], ids=str
)
def test_only_the_noun_in_use_is_imported(words, nouns):
    script = f"import sys; from generalist.cli import main; main({words}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    prefix = "generalist.cli._commands."
    imported = {name.removeprefix(prefix) for name in modules if name.startswith(prefix)}
    assert imported - {"chat", "declaring", "root", "routing"} == nouns
    assert ("generalist.core" in modules) == bool(nouns)


def test_main_leaves_its_process_as_it_found_it(user, server, monkeypatch, capfd):
    def state():
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        handlers = [signal.getsignal(number) for number in numbers]
        return dict(os.environ), handlers, gc.isenabled(), sys.stdin, sys.stdin.errors

    (user.home / ".generalist.env").write_text("HF_HOME=/nowhere\n")
    monkeypatch.delenv("HF_HOME", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)
    monkeypatch.chdir(user.project)
    server.play("One.", "Two.")
    usual = signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        with Path(os.devnull).open() as nothing:
            monkeypatch.setattr(sys, "stdin", nothing)
            before = state()
            frozen = gc.get_freeze_count()
            assert [main(["run", "--local=m", "go"]) for _ in range(2)] == [0, 0]
            assert state() == before
            assert gc.get_freeze_count() <= frozen
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert capfd.readouterr().out == "One.\nTwo.\n"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("generalist doc", ["doctor"]),
        ("generalist backup ''", ["create", "list", "restore"]),
        ("generalist --global backup restore --mi", ["--missing"]),
        ("generalist backup --k", ["--keys"]),
        ("generalist run --policy s", ["standard", "scoped"]),
        ("generalist-repl --emb", ["--embedded"]),
        ("generalist-repl doc", ["FILES"]),
        ("generalist replay ''", ["FILES"]),
    ],
)
def test_bash_completes(user, line, offered):
    program = line.split()[0]
    script = f"""
        {user.main("completion", "bash").stdout}
        compopt() {{ echo FILES; }}  # The real one works only at a prompt.
        COMP_WORDS=({line})
        COMP_CWORD={line.count(" ")}
        $(complete -p {program} | grep -o '_generalist[a-z_]*') {program}
        echo ${{COMPREPLY[@]}}
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    printed = subprocess.check_output(
        ["bash"], input=script, text=True, env=user.env | {"PATH": path}
    )
    assert printed.split() == offered
