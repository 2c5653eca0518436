"""Reading a repository without letting it run anything."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from generalist.core import Tool, ToolContext, ToolError, ToolSpec, tool
from generalist.core._internal import Limits, clip, denied_paths, lazy_regex
from generalist.host.git import INSTALL_COMMAND, git_command
from generalist.host.sandbox.optional import confinement, hide_pattern
from generalist.tools._builtin.files.paths import PathFilter
from generalist.tools._builtin.programs.runner import ProgramResult, ProgramRunner

_CANNOT_READ = lazy_regex(rb"\A(?:[^\n]*: Permission denied\n)+")
_TIMEOUT = 60
# To look inside a submodule is to run git there, under that repository's own configuration.
_NOT_IN_SUBMODULES = "--ignore-submodules=dirty"
_PLAIN_DIFF = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/", _NOT_IN_SUBMODULES),
)
_PLAIN_LOG = ("--no-color", "--no-show-signature", "--date=short", "--format=%h %ad %an: %s")


class GitTools:
    """The `git_status`, `git_diff` and `git_log` tools.

    A repository's configuration can name programs for Git to run, such as filters and diff drivers.
    All of those are turned off. Git goes through `ProgramRunner` and not `run_git`, so that it runs
    inside the sandbox.
    """

    NAMES = ("git_status", "git_diff", "git_log")
    remedy = f"It needs git on the PATH: `{INSTALL_COMMAND}`."

    def __init__(self, runner: ProgramRunner) -> None:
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
        context: ToolContext,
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
        flags = []
        if staged:
            flags.append("--cached")
        if stat:
            flags.append("--stat=200")
        # With no path, git may take the revision and the `--` for two files to compare.
        selection = _selection(revision, path or ":/")
        denied = denied_paths(context, ToolSpec("git_diff", "", {}, family="git"))
        selection += await self._exclusions(denied, context.remark, folder, staged, selection)
        return await self._read(folder, "diff", *_PLAIN_DIFF, *flags, *selection)

    async def git_log(
        self,
        revision: str = "",
        path: str = "",
        limit: Annotated[int, Limits(ge=1, le=5_000)] = 20,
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

    async def changes(
        self, revision: str, denied: str, remark: Callable[[str], None], *, stat: bool = False
    ) -> str:
        """The diff of the whole repository, without the files that are hidden or `denied`."""
        selection = _selection(revision, ":/")
        selection += await self._exclusions(denied, remark, ".", False, selection)
        flags = ["--stat=200"] if stat else []
        return await self._read(".", "diff", *_PLAIN_DIFF, *flags, *selection)

    async def untracked(self, denied: str) -> list[str]:
        """The new files that are not ignored, hidden or `denied`, from the working directory."""
        path_filter = PathFilter(
            await asyncio.to_thread(hide_pattern, self._runner.sandbox), denied
        )
        root = await self.answer("rev-parse", "--show-toplevel")
        here = f"{root}/{await self.answer('rev-parse', '--show-prefix')}"
        found = await self._run(".", ["ls-files", "--others", "--exclude-standard", "-z", ":/"])
        names = os.fsdecode(found.output).split("\0")[:-1]
        paths = map(os.path.normpath, (here + name for name in names))
        return [name for name, path in zip(names, paths, strict=True) if path_filter.allows(path)]

    async def commit(self, revision: str) -> str:
        """The id of the commit that this names, or an empty string."""
        if not revision or revision.startswith(("-", "^")):
            return ""
        return await self.answer("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    async def empty_tree(self) -> str:
        """What a first commit is compared with."""
        return await self.answer("hash-object", "-t", "tree", "--stdin")

    async def answer(self, *arguments: str) -> str:
        """The line that a command which reads no file prints, or an empty string if it fails."""
        try:
            return (await self._run(".", arguments)).text.strip().rpartition("\n")[2]
        except ToolError:
            return ""

    async def _exclusions(
        self,
        denied: str,
        remark: Callable[[str], None],
        folder: str,
        staged: bool,
        selection: list[str],
    ) -> list[str]:
        """The pathspecs that keep the files that the user has hidden or denied out of a diff."""
        hidden = await asyncio.to_thread(hide_pattern, self._runner.sandbox)
        if not (hidden or denied):
            return []
        path_filter = PathFilter(hidden, denied)
        top_level = await self._run(folder, ["rev-parse", "--show-toplevel"])
        root = os.fsdecode(top_level.output).removesuffix("\n")
        listing = ["diff", *_PLAIN_DIFF, "--name-only", "-z", "--no-renames", "--no-relative"]
        if staged:
            listing.append("--cached")
        options = await self._without_filters(folder)
        found = await self._run(folder, [*options, *listing, *selection])
        if found.cut:
            raise ToolError("Too many files have changed to check. Narrow it to a path.")
        names = os.fsdecode(found.output).split("\0")[:-1]
        left_out = [name for name in names if not path_filter.allows(f"{root}/{name}")]
        for text in path_filter.remarks:
            remark(text)
        return [f":(top,exclude,literal){name}" for name in left_out]

    async def _read(self, folder: str, *arguments: str) -> str:
        # Outside a repository this fails with a plain message, where `git diff` prints its usage.
        await self._run(folder, ["rev-parse", "--git-dir"])
        options = await self._without_filters(folder)
        finished = await self._run(folder, [*options, *arguments])
        return finished.text

    async def _without_filters(self, folder: str) -> list[str]:
        """No option turns filters off, so each that is configured is emptied by name."""
        listing = await self._run(folder, ["config", "--list", "--name-only", "--null"])
        if listing.cut:
            raise ToolError("This repository's configuration is too long to check. Shorten it.")
        keys = set(os.fsdecode(listing.output).split("\0"))
        # Unlike -c, this takes a name that has `=` in it.
        return [f"--config-env={key}=GENERALIST_EMPTY" for key in keys if key.startswith("filter.")]

    async def _run(self, folder: str, arguments: Sequence[str]) -> ProgramResult:
        git = git_command(self.program, folder)
        try:
            finished = await self._runner.run([*git, *arguments], _TIMEOUT)
        except TimeoutError:
            raise ToolError(f"git took over {_TIMEOUT} s. Narrow it to a path.") from None
        if finished.failed:
            raise ToolError(f"git failed: {clip(finished.text.strip(), 2_000)}")
        # Git complains of each tracked file in a folder that the sandbox hides.
        return replace(finished, output=_CANNOT_READ.sub(b"", finished.output))


def _selection(revision: str, path: str) -> list[str]:
    revision = revision.strip()
    if revision.startswith("-"):
        raise ToolError(f"{revision!r} is not a revision. Give a branch, a commit or a range.")
    return [word for word in (revision, "--", path) if word]
