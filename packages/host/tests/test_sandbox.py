"""What needs no tool. The tests of the tools package and `tests/sandbox` run programs inside."""

import subprocess
import sys

import pytest

from generalist.core import ConfigError
from generalist.host.sandbox import seatbelt
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.sandbox import Sandbox


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return (tmp_path / "project").resolve()


def on_host(command, cwd):
    subprocess.run(["sh", "-ec", command], cwd=cwd, check=True, capture_output=True)


async def test_a_bwrap_from_the_project_is_not_one(project, monkeypatch):
    (project / "bwrap").write_text("#!/bin/sh\n")
    (project / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(project))
    monkeypatch.setattr(sys, "platform", "linux")
    sandbox = Sandbox(project)
    with pytest.raises(ConfigError, match="apt install bubblewrap"):
        await sandbox.change_policy("scoped")
    assert not sandbox.is_on


async def test_the_home_folder_is_refused(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    for folder in (project, project.parents[-1]):
        with pytest.raises(ConfigError, match="project's own folder"):
            await Sandbox(folder).change_policy("lockdown")


def test_the_macos_profile_denies_by_default_and_lets_the_narrower_rule_win(tmp_path):
    project = tmp_path / 'a"b'
    profile = tmp_path / "profile"
    paths = project / ".git/hooks", profile, profile / "skills"
    text = seatbelt.profile(Layout(project, True, tmp_path / "t", *(frozenset([p]) for p in paths)))
    quoted = f'"{tmp_path}/a\\"b'
    in_order = [
        "(deny default)",
        f'(deny file-read* (subpath "{profile}"))',
        f'(allow file-read* (subpath "{profile}/skills"))',
        f'(allow file-write* (subpath {quoted}"))',
        f'(deny file-write* (subpath {quoted}/.git/hooks"))',
        f'(deny file-write-unlink (literal {quoted}/.git"))',
    ]
    assert [line for line in text.splitlines() if line in in_order] == in_order
    assert "network" not in text


def test_it_says_what_it_would_hide_while_it_is_off(project, tmp_path):
    profile = tmp_path / "profile"
    sandbox = Sandbox(project, private=[profile], readable=[profile / "skills"], hide=["keys"])
    on_host("mkdir keys; ln -s keys/a.md link.md", project)
    assert sandbox.hides(project / "link.md")
    assert sandbox.hides(profile / "notes.md")
    assert not sandbox.hides(profile / "skills" / "a.md")
    assert not sandbox.hides(project / "README.md")


async def test_placeholders_of_a_killed_session_go_at_the_next_start(project):
    on_host("mkdir .git .generalist .generalist.env kept", project)
    await Sandbox(project).startup()
    assert [path.name for path in project.iterdir()] == ["kept"]
