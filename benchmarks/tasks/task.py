"""A task, and how its folder is made."""

import os
import subprocess
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .checks import Check
from .downloads import Release, search_path

ONE_STEP = "one-step"
MULTI_STEP = "multi-step"
HUMAN_EVAL = "human-eval"

# With a fixed author and date, and none of the user's settings, the commit is the same in each run.
_GIT_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_DATE": "2025-01-01T12:00:00Z",
    "GIT_COMMITTER_DATE": "2025-01-01T12:00:00Z",
}


@dataclass(frozen=True)
class Edit:
    """Replaces text that occurs once in a file."""

    file: str
    old: str
    new: str

    def apply(self, folder: Path) -> None:
        path = folder / self.file
        content = path.read_bytes()
        if content.count(self.old.encode()) != 1:
            raise ValueError(f"{self.file} does not have {self.old!r} exactly once")
        path.write_bytes(content.replace(self.old.encode(), self.new.encode()))


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    kind: str = ONE_STEP
    prompt: str
    repository: Release | None = None
    """A source archive to start from. It is put under Git, with `files` and `edits`."""
    files: Mapping[str, str] = field(default_factory=dict)
    edits: Sequence[Edit] = ()
    """Changes made before the agent starts, such as a bug."""
    checks: Sequence[Check]
    """The task is solved if all of them pass."""
    solution: str
    """A shell script that solves the task. What it prints is its answer."""

    def set_up(self, folder: Path) -> None:
        """Make `folder`, as the agent finds it."""
        folder.mkdir()
        if self.repository:
            _unpack(self.repository.fetch(), folder)
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        for edit in self.edits:
            edit.apply(folder)
        if self.repository:
            _commit(folder)

    def solve(self, folder: Path) -> str:
        """Apply the reference solution to a folder that was just set up, and return its answer."""
        return subprocess.check_output(
            ["sh", "-ec", self.solution], cwd=folder, env={"PATH": search_path()}, text=True
        )


def text(lines: Sequence[object]) -> str:
    """The content of a file with these lines."""
    return "".join(f"{line}\n" for line in lines)


def _unpack(archive: Path, folder: Path) -> None:
    """Leave out the archive's top folder, and what packaging added to the repository."""
    with tarfile.open(archive) as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if member.isfile() and name != "PKG-INFO" and ".egg-info/" not in name:
                tar.extract(member.replace(name=name), folder, filter="data")


def _commit(folder: Path) -> None:
    def git(*arguments: str) -> None:
        author = ["-c", "user.name=Maintainer", "-c", "user.email=maintainer@example.com"]
        environment = {"PATH": os.environ["PATH"], **_GIT_ENVIRONMENT}
        subprocess.run(["git", *author, *arguments], cwd=folder, env=environment, check=True)

    git("init", "--quiet", "--initial-branch=main")
    # A source archive often lacks the repository's .gitignore.
    (folder / ".git/info").mkdir(exist_ok=True)
    (folder / ".git/info/exclude").write_text("__pycache__/\n")
    git("add", "--all")
    git("commit", "--quiet", "--message=Import the release")
