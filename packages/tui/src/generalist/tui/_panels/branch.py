"""The Git branch of a directory, read without running Git."""

from contextlib import suppress
from pathlib import Path

_LONGEST = 4_096
_BRANCH = "ref: refs/heads/"


def git_branch(folder: Path) -> str:
    """The branch, the start of a detached commit, or nothing. It blocks."""
    with suppress(OSError, ValueError):
        for parent in (folder, *folder.parents):
            git = parent / ".git"
            if git.is_file():  # a worktree or a submodule
                git = parent / _first_line(git).removeprefix("gitdir: ")
            if (git / "HEAD").is_file():
                head = _first_line(git / "HEAD")
                name = head.removeprefix(_BRANCH) if head.startswith(_BRANCH) else head[:7]
                return "" if name == ".invalid" else name  # the reftable format keeps it elsewhere
    return ""


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(_LONGEST).strip()
