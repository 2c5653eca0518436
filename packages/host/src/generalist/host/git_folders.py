"""Finding a repository's folders, without running Git."""

import os
from pathlib import Path

from generalist.host.files import MEBIBYTE, output_text, read_start


def find_worktree(folder: Path) -> Path | None:
    """The top of the Git worktree that `folder` is in, if it is in one."""
    # This comes several times in each tool round, and text is much quicker than `Path`.
    candidate = str(folder)
    while True:
        marker = os.path.join(candidate, ".git")  # noqa: PTH118
        if os.path.isfile(marker) or os.path.isfile(f"{marker}/HEAD"):  # noqa: PTH113
            return Path(candidate)
        parent = os.path.dirname(candidate)  # noqa: PTH120
        if parent == candidate:
            return None
        candidate = parent


def git_folder(worktree: Path) -> Path:
    """Where a worktree keeps its HEAD and index. It need not exist.

    That is its `.git`, except in a linked worktree or submodule, where `.git` is a file that
    names the folder.
    """
    named = read_git_file(worktree / ".git").removeprefix("gitdir:").strip()
    return worktree / (named or ".git")


def common_folder(folder: Path) -> Path:
    """Where the hooks and configuration are for a `git_folder`. Linked worktrees share them."""
    return folder / read_git_file(folder / "commondir").strip()


def read_head(worktree: Path) -> str:
    """What HEAD says, such as "ref: refs/heads/main" or a commit. Empty if it cannot be read."""
    return output_text(read_start(git_folder(worktree) / "HEAD", 4_096) or b"").strip()


def read_git_file(path: Path) -> str:
    """One of Git's own small files, as Git reads it. Empty if it cannot be read.

    Git compares bytes, so they are decoded as the names of files are.
    """
    text = os.fsdecode(read_start(path, MEBIBYTE, follow_link=True) or b"")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "")
