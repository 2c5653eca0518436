"""What a killed command leaves in the profile is removed by the next one."""

import signal
import subprocess
import sys

import pytest

from generalist.host.files import scratch_folder

# The real command, which is killed at the moment that it would make its first file durable.
KILLED = """
import os, signal, sys
from generalist.cli import main
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def everything_in(home):
    return {str(path.relative_to(home)) for path in home.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        ["config", "set", "agent.model", "other"],
        ["channel", "add", "telegram"],
        ["backup", "create", "--keys"],
        ["backup", "restore", "--yes", "BACKUP"],
        ["mcp", "add", "name", "program"],
    ],
    ids=lambda command: " ".join(command[:2]),
)
def test_a_killed_command_leaves_nothing_for_long(user, home, command):
    (home / ".generalist.env").write_text("SOME_API_KEY=dummy-key\n")
    user.configure("")
    backup = user.main("backup", "create", "--keys").stdout.strip()
    (home / ".generalist.env").unlink()
    before = everything_in(home)
    words = [backup if word == "BACKUP" else word for word in command]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, *words], input=b"1:abc\n", cwd=user.project, env=user.env
    )
    assert killed.returncode == -signal.SIGKILL
    assert everything_in(home) != before

    user.main("sessions", "list")

    assert everything_in(home) == before


def test_a_draft_in_use_and_the_users_own_folders_stay(user, home):
    old = [home / ".generalist/tmpab12_cd3", home / ".generalist/backups/profile/.draft-x"]
    own = [home / "tmpab12_cd3", home / ".draft-novel"]
    for folder in (*old, *own):
        folder.mkdir(parents=True)
        (folder / "file").touch()
    with scratch_folder(home / ".generalist") as in_use:
        user.main("backup", "list")
        assert in_use.exists()
    assert [folder.exists() for folder in (*old, *own)] == [False, False, True, True]
