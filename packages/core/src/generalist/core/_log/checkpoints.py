"""What a session needs in order to take back changes to files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Literal, Protocol

from generalist.core._effects import ChangedFile
from generalist.core._log.entries import Checkpoint
from generalist.core._messages import ToolCall
from generalist.core._records import record
from generalist.core._text.display import one_line
from generalist.core._text.secrets import Redactor

_MOST_NAMES = 20
_LONGEST_NAME = 200
_MOST_NAMES_IN_QUESTION = 200


@record
class ReviewedFile:
    """One file's change, as `/diff` lists it."""

    name: str
    """Its path, in quotes and with escapes if it could not be shown or typed as it is."""
    status: Literal["added", "changed", "deleted", "moved"]
    added: int = 0
    removed: int = 0
    hunks: str = ""
    """A unified diff, from its first `@@` on."""
    notes: tuple[str, ...] = ()
    """What the hunks do not show, such as that the file is not text."""


@record
class DoubtfulFile:
    """A file that goes back only if the user says so."""

    path: str
    reason: str
    state: str
    """The file as it is now. An agreement does not hold for a file that has changed since."""


@record
class RevertPlan:
    """What a revert would put back."""

    certain: tuple[str, ...] = ()
    doubts: tuple[DoubtfulFile, ...] = ()

    def describe_doubts(self) -> str:
        """A line for each reason, with its files."""
        groups: dict[str, list[str]] = {}
        for doubt in self.doubts:
            groups.setdefault(doubt.reason, []).append(doubt.path)
        most = _MOST_NAMES_IN_QUESTION
        return "\n".join(f"{reason}: {names(paths, most)}." for reason, paths in groups.items())


@record
class Reverted:
    """What a revert did. It is the checkpoint `id`, which can be reverted in its turn."""

    id: str
    restored: tuple[str, ...] = ()
    moved: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """Files in doubt, to which the user did not agree."""
    blocked: tuple[str, ...] = ()
    """Files that something else is in the way of, or whose copy is damaged."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """Files that could not be written, and why. The revert can be tried again."""
    lost: tuple[str, ...] = ()
    """What was changed or deleted, and has no copy, such as an ignored file."""
    ignored: tuple[str, ...] = ()
    """Ignored files that were made, or changed in passing, and stay."""
    linked: tuple[str, ...] = ()
    """Restored files that were changed in place while they had other hard links."""

    def describe(self) -> str:
        why = next(iter(self.failed.values()), "")
        groups = [
            ("Restored", self.restored),
            ("Moved back", self.moved),
            ("Deleted", self.deleted),
            ("Left as they are, being in doubt", self.left),
            ("Could not be put back, as something is in the way or the copy is bad", self.blocked),
            (f"Could not be put back ({why})", tuple(self.failed)),
            ("Changed or deleted for good, as no copy was kept (ignored or too large)", self.lost),
            ("Left, being ignored by Git or installed", self.ignored),
            ("Other hard links to these files still hold the change", self.linked),
        ]
        lines = [f"{what}: {names(paths)}." for what, paths in groups if paths]
        if self.restored or self.deleted:
            lines.append(f"What this replaced is kept: generalist checkpoints show {self.id}")
        return "\n".join(lines)


@record
class ChangeCounts:
    """How many files and lines a checkpoint changed."""

    files: int = 0
    added: int = 0
    removed: int = 0


class Checkpoints(Protocol):
    """What one session's calls have changed in a project. Every failure is a `StorageError`.

    Changes are given oldest first. If one of them is no longer stored, the error is `NotStored`.
    """

    @property
    def not_covered(self) -> str:
        """The changes that would not be seen, as a phrase for the user."""
        ...

    async def prepare(self) -> None:
        """A call may come soon. Do now whatever `begin` would otherwise have to wait for."""
        ...

    async def begin(self, id: str) -> None:
        """Until `end`, add what changes to the checkpoint `id`, which is made if it is new."""
        ...

    async def keep(self, path: Path) -> None:
        """A tool is about to write this file. Cover it, even if it is ignored, large or outside.

        Raises `ToolError` if it is too large for that.
        """
        ...

    async def keep_named(self, call: ToolCall) -> None:
        """Cover the ignored and large files that a program is plainly about to change or delete."""
        ...

    async def note_written(self, path: Path) -> None:
        """The tool has written the file, so that change is certainly the agent's."""
        ...

    async def changed_files(
        self, calls: Sequence[ToolCall], redactor: Redactor, *, user_was_asked: bool = False
    ) -> tuple[tuple[ChangedFile, ...], int]:
        """Before `end`: the files that changed since this was last asked, and how many more did."""
        ...

    async def count(self, id: str) -> ChangeCounts: ...

    async def end(self, calls: Sequence[ToolCall] = (), *, user_was_asked: bool = False) -> None:
        """If the user had time to edit, the arguments of the `calls` help to tell who did what."""
        ...

    async def diff(
        self, changes: Sequence[Checkpoint], take_backs: Sequence[Checkpoint] = ()
    ) -> str:
        """A unified diff of bounded length. It is empty only if nothing changed.

        It leaves out the files whose changes the later `take_backs` have undone.
        """
        ...

    async def review(
        self, changes: Sequence[Checkpoint], take_backs: Sequence[Checkpoint] = ()
    ) -> Sequence[ReviewedFile]:
        """The same changes, file by file."""
        ...

    async def names(self, changes: Sequence[Checkpoint]) -> Sequence[str]:
        """Only the names of those files, which is quicker."""
        ...

    async def paths_of(
        self, name: str, changes: Sequence[Checkpoint], take_backs: Sequence[Checkpoint] = ()
    ) -> Sequence[str]:
        """All that must go back with the `ReviewedFile` of this name, or none if it is not one."""
        ...

    async def plan(
        self, changes: Sequence[Checkpoint], only: Collection[str] = (), *, can_ask: bool = False
    ) -> RevertPlan:
        """If the user can be asked, each file that no call plainly wrote is in doubt too."""
        ...

    async def revert(
        self,
        changes: Sequence[Checkpoint],
        agreed: Collection[DoubtfulFile] = (),
        only: Collection[str] = (),
        *,
        can_ask: bool = False,
    ) -> Reverted:
        """Keep a copy of what will be replaced, then put back what is certain or `agreed` to.

        With `only`, no other path is touched. `can_ask` is as it was for the `plan`.
        """
        ...

    async def unfinished(self, change: Checkpoint) -> str:
        """The id of a revert that ended with this change and has not been taken back, if any."""
        ...

    async def forget(self, ids: Collection[str]) -> int:
        """Erase these checkpoints and their copies of files. Returns how many there were.

        If the project has no checkpoint left, every copy of its files goes.
        """
        ...

    async def aclose(self) -> None: ...


def names(paths: Sequence[str], most: int = _MOST_NAMES) -> str:
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(one_line(path, _LONGEST_NAME) for path in paths[:most]) + more
