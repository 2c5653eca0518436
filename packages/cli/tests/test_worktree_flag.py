"""`--worktree` where nobody can be asked."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration
OPTIONS = ("--local=m", "--policy=yolo")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=U", "-c", "user.email=u@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def worktrees():
    return sorted(Path.home().glob(".local/share/generalist/worktrees/*/[!.]*"))


@pytest.fixture
def repository(user):
    (user.project / "src").mkdir()
    (user.project / "src/a").write_text("a\n")
    git(user.project, "init", "-q", "-b", "main")
    git(user.project, "add", ".")
    git(user.project, "commit", "-qm", "first")
    return user.project


@pytest.mark.parametrize(
    ("words", "name", "prompt"),
    [
        (["run", "--worktree", "fix the bug"], "task-", "fix the bug"),
        (["run", "--worktree", "fix", "the", "bug"], "task-", "fix the bug"),
        (["run", "--worktree", "fix", "tests"], "task-", "fix tests"),
        (["run", "--worktree", "fix", "the tests"], "task-", "fix the tests"),
        (["run", "--worktree", "fix", "Mend the tests"], "fix", "Mend the tests"),
        (["run", "--worktree", "why?"], "task-", "why?"),
        (["run", "--worktree", "auth", "fix the bug"], "auth", "fix the bug"),
        (["run", "--worktree", "bug-7", "fix", "the", "bug"], "bug-7", "fix the bug"),
        (["run", "--worktree=auth", "fix", "the", "bug"], "auth", "fix the bug"),
        (["run", "fix the bug", "--worktree"], "task-", "fix the bug"),
        (["--worktree", "run", "fix"], "task-", "fix"),
        (["--worktree", "auth", "run", "fix it"], "auth", "fix it"),
        (["--worktree", "now", "run", "the", "tests"], "task-", "now run the tests"),
        (["--worktree", "please", "update", "it"], "task-", "please update it"),
    ],
)
def test_the_name_never_swallows_the_prompt(user, server, repository, words, name, prompt):
    server.play("Done.")
    done = user.main(*OPTIONS, *words)
    assert done.returncode == 0, done.stderr
    assert f"the new worktree {name}" in done.stderr
    assert user.prompts == [prompt]
    assert "had no changes, so it was removed" in done.stderr
    assert (worktrees(), git(repository, "branch")) == ([], "* main\n")


def test_work_is_kept_and_the_name_leads_back_to_it(user, server, script, repository):
    (repository / "src/a").write_text("uncommitted\n")
    server.play(script("open('a', 'a').write('more')"), "Done.", "Again.")
    files = ("-o", "../../answer", "--record-trajectory", "../../events")
    done = user.main("run", *OPTIONS, "--worktree=fix", *files, "Add", cwd=repository / "src")
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert "Uncommitted changes stay behind" in done.stderr
    assert "is kept, with 1 changed file" in done.stderr
    assert "generalist --worktree fix --continue" in done.stderr
    (worktree,) = worktrees()
    assert (worktree / "src/a").read_text() == "a\nmore"
    assert (repository / "src/a").read_text() == "uncommitted\n"
    assert all((repository.parent / name).exists() for name in ("answer", "events"))

    again = ("--worktree", "fix", "--continue")
    done = user.main(*OPTIONS, *again, program="generalist-repl", piped=b"discard\n")
    assert user.prompts == ["Add", "discard"]
    assert "worktree-fix" in user.sent["messages"][0]["content"]
    assert worktrees() == [worktree]


def test_a_start_that_cannot_work_says_why_and_leaves_nothing(user, repository, tmp_path):
    def refusal(*words, **options):
        done = user.main("run", *OPTIONS, *words, **options)
        assert done.returncode == 2
        return done.stderr

    assert "needs a Git repository" in refusal("--worktree", "a task", cwd=tmp_path)
    assert "cannot name a worktree" in refusal("--worktree", "../up", "a task")
    assert "cannot name a worktree" in refusal("--worktree", "two words", "a task")
    assert "read as the name for --worktree" in refusal("--worktree", "hello")
    assert "--worktree NAME --continue" in refusal("--worktree", "--continue", "a task")
    assert "was removed" in refusal("--worktree", "--resume", "missing", "a task")
    assert (worktrees(), git(repository, "branch")) == ([], "* main\n")
