import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


def searched(project, path="."):
    return [line.removesuffix(":1:needle") for line in project.grep("^needle", path).splitlines()]


def plant(project, *names):
    for name in names:
        project.put(name, "needle\n")


def test_nested_files_and_negation_work_outside_a_repository(project):
    plant(project, "a.log", "keep.log", "build/keep.log", "src/b.log", "src/c.tmp", "src/d.py")
    project.put(".gitignore", "\ufeff*.log\r\n!keep.log\r\nbuild/\r\n*.tmp\r\n")
    project.put("src/.gitignore", "!b.log\n")
    assert searched(project) == ["keep.log", "src/b.log", "src/d.py"]
    assert searched(project, "src") == ["src/b.log", "src/d.py"]
    assert project.glob("**/*.log") == ["keep.log", "src/b.log"]


def test_rules_come_from_as_far_up_as_the_repository_root(project):
    plant(project, "a", "b", "c", "inner/a")
    project.put("../.gitignore", "a\n/project/b\n")
    assert searched(project) == ["a", "b", "c", "inner/a"]
    project.put("../.git/info/exclude", "c\n")
    project.put("inner/.git/HEAD")
    assert searched(project) == ["inner/a"]


def test_a_worktree_uses_the_main_exclude_file(project):
    plant(project, "a", "b")
    project.put(".git", "gitdir: ../main/.git/worktrees/w\n")
    project.put("../main/.git/worktrees/w/commondir", "../..\n")
    project.put("../main/.git/info/exclude", "a\n")
    assert searched(project) == ["b"]


@pytest.mark.parametrize(
    ("file", "rule"), [("", "out/"), ("", "out/*"), ("", "out/**"), ("", "*"), ("out/", "*")]
)
def test_an_ignored_path_is_searched_when_named(project, file, rule):
    plant(project, "out/deep/a")
    project.put("z")
    project.put(f"{file}.gitignore", f"{rule}\n!z")
    assert searched(project) == []
    for path in ("out", "out/deep", "out/deep/a"):
        assert searched(project, path) == ["out/deep/a"]
    assert project.glob("out/**/a") == ["out/deep/a"]


def test_an_ignore_file_that_is_a_pipe_or_link_is_passed_over(project):
    plant(project, "a", "sub/b")
    os.mkfifo(project / ".gitignore")
    (project / "sub/.gitignore").symlink_to(project.put("../rules", "b\n"))
    assert searched(project) == ["a", "sub/b"]


NAMES = ["a.c", "b.h", "#x", "!y", "z ", "[", "1"]
FILES = [f"{folder}{name}" for folder in ("", "d/", "d/e/", "e/", "e/d/d/") for name in NAMES]
PARTS = [
    "*",
    "**",
    "d",
    "e",
    "?",
    "*.c",
    "a*",
    "*.*",
    "[a-d]*",
    "[!a]*",
    "[[:digit:]]",
    "[",
    "[]d]",
]
PARTS += ["#x", r"\#x", r"\!y", "z ", r"z\ ", "[z-a]", "b.h  ", "\\", "a.c"]
rules = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!", "/", "!/"]),
        st.lists(st.sampled_from(PARTS[:5]) | st.sampled_from(PARTS), min_size=1, max_size=3).map(
            "/".join
        ),
        st.sampled_from(["", "", "/"]),
    ).map("".join),
    max_size=5,
).map("\n".join)


@pytest.mark.integration
@settings(max_examples=200)
@given(rules, rules, rules)
def test_git_agrees(new_project, excluded, outer, inner):
    project = new_project()

    def git(*arguments):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *arguments], cwd=project.root, env=environment)

    git("init", "-q", "--template=")
    plant(project, *FILES)
    project.put(".git/info/exclude", excluded)
    project.put(".gitignore", f"{outer}\n!/kept")
    project.put("kept")
    project.put("d/.gitignore", inner)
    listed = git("ls-files", "-z", "--others", "--exclude-standard").decode().split("\0")[:-1]
    assert [path for path in project.glob("**") if not path.endswith("/")] == sorted(listed)


def track(folder, *names):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    subprocess.run(["git", "add", "-f", *names], cwd=folder, check=True)


@pytest.mark.integration
def test_what_git_tracks_is_searched_whatever_the_rules(project):
    tracked = ["a.log", "lib/deep/caf\xe9.py", "src/b.log"]
    plant(project, *tracked, "a.log.log", "lib/deep/new.py", "lib/other/c", "lib-x/d", "sub/e.log")
    plant(project, "sub/f.log")
    project.put(".gitignore", "*.log\nlib*/\n")
    project.put("lib/deep/.gitignore", "!new.py\n")
    project.put("sub/.gitignore", "*.log\n")
    track(project.root, *tracked)
    track(project / "sub", "e.log")
    assert searched(project) == [*tracked, "sub/e.log"]
    assert project.glob("lib*/**") == ["lib/deep/", "lib/deep/caf\xe9.py"]
    project.put("src/other")
    assert searched(project, "src") == ["src/b.log"]
    assert searched(project, "lib") == ["lib/deep/caf\xe9.py", "lib/deep/new.py", "lib/other/c"]
    assert project.remarks == []


@pytest.mark.integration
def test_asking_git_runs_none_of_the_projects_programs(project, monkeypatch):
    plant(project, "a.log")
    project.put(".gitignore", "*.log\n")
    track(project.root, "a.log")
    program = project.put("bin/git", f"#!/bin/sh\n: > {project / 'ran'}\n")
    program.chmod(0o755)
    subprocess.run(["git", "config", "core.fsmonitor", program], cwd=project.root, check=True)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        patch.setenv("GIT_DIR", "elsewhere")
        assert searched(project) == ["a.log"]
    assert not (project / "ran").exists()
    subprocess.run(["git", "ls-files"], cwd=project.root, capture_output=True, check=True)
    assert (project / "ran").exists()


@pytest.mark.integration
def test_a_search_says_when_git_cannot_tell_what_is_tracked(project):
    plant(project, "a.log", "b")
    project.put(".gitignore", "*.log\n")
    track(project.root, "a.log")
    project.put(".git/index", "damaged")
    assert searched(project) == ["b"]
    assert "skipped even if tracked" in project.remarks[0]
