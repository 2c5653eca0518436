"""Reading a repository without letting it run anything."""

import os
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from generalist.core import Tool, ToolError, clip, tool
from generalist.tools._git_command import git_command
from generalist.tools._programs.runner import Finished, Runner
from generalist.tools._sandbox.sandbox import confinement

_TIMEOUT = 60
# To look inside a submodule is to run git there, under that repository's own configuration.
_NOT_IN_SUBMODULES = "--ignore-submodules=dirty"
_PLAIN_DIFF = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/", _NOT_IN_SUBMODULES),
)
_PLAIN_LOG = ("--no-color", "--no-show-signature", "--date=short", "--format=%h %ad %an: %s")


class Git:
    NAMES = ("git_status", "git_diff", "git_log")
    REMEDY = "It needs git on the PATH: `apt install git` or `brew install git`."

    def __init__(self, runner: Runner) -> None:
        self.program = runner.find("git")
        self._runner = runner

    def tools(self) -> list[Tool]:
        confined = confinement(self._runner.sandbox)
        return [
            tool(getattr(self, name), family="git", has_timeout=True, confined=confined)
            for name in self.NAMES
        ]

    async def git_status(self, folder: str = ".") -> str:
        """Show the git branch, and the files that are changed, staged or untracked.

        The format is that of `git status --short --branch`. `folder` is in the repository.
        """
        return await self._read(folder, "status", "--short", "--branch", _NOT_IN_SUBMODULES)

    async def git_diff(
        self,
        revision: str = "",
        path: str = "",
        staged: bool = False,
        stat: bool = False,
        folder: str = ".",
    ) -> str:
        """Show git changes as a unified diff: by default, those not yet staged.

        `revision` is a commit to compare with (`HEAD`) or a range (`main...topic`, `abc123^!`).
        `path` narrows it to a file, folder or glob. `stat` gives only the counts for each file.
        """
        flags = [flag for flag, on in (("--cached", staged), ("--stat=200", stat)) if on]
        # With no path, git may take the revision and the `--` for two files to compare.
        selection = _selection(revision, path or ":/")
        return await self._read(folder, "diff", *_PLAIN_DIFF, *flags, *selection)

    async def git_log(
        self,
        revision: str = "",
        path: str = "",
        limit: Annotated[int, Field(ge=1, le=5_000)] = 20,
        folder: str = ".",
    ) -> str:
        """List git commits, newest first, one a line: hash, date, author and subject.

        `revision` is a branch, commit or range. `path` keeps only the commits that changed it.
        """
        return await self._read(
            folder, "log", *_PLAIN_LOG, f"--max-count={limit}", *_selection(revision, path)
        )

    async def staged_content(self, path: str) -> bytes:
        """A file as the index has it, with no filter run on it."""
        return (await self._run(".", ["cat-file", "blob", f":./{path}"])).output

    async def _read(self, folder: str, *arguments: str) -> str:
        await self._run(folder, ["rev-parse", "--git-dir"])
        return (await self._run(folder, [*await self._without_filters(folder), *arguments])).text

    async def _without_filters(self, folder: str) -> list[str]:
        """No option turns filters off, so each that is configured is emptied by name."""
        listing = await self._run(folder, ["config", "--list", "--name-only", "--null"])
        if listing.cut:
            raise ToolError("This repository's configuration is too long to check. Shorten it.")
        keys = set(os.fsdecode(listing.output).split("\0"))
        # Unlike -c, this takes a name that has `=` in it.
        return [f"--config-env={key}=GENERALIST_EMPTY" for key in keys if key.startswith("filter.")]

    async def _run(self, folder: str, arguments: Sequence[str]) -> Finished:
        git = git_command(self.program, folder)
        try:
            finished = await self._runner.run([*git, *arguments], _TIMEOUT)
        except TimeoutError:
            raise ToolError(f"git took over {_TIMEOUT} s. Narrow it to a path.") from None
        if finished.failed:
            raise ToolError(f"git failed: {clip(finished.text.strip(), 2_000)}")
        return finished


def _selection(revision: str, path: str) -> list[str]:
    revision = revision.strip()
    if revision.startswith("-"):
        raise ToolError(f"{revision!r} is not a revision. Give a branch, a commit or a range.")
    return [word for word in (revision, "--", path) if word]
