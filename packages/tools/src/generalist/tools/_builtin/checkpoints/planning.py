"""Working out what it would take to put files back, and where that could lose something."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from generalist.core._internal import one_line
from generalist.tools._builtin.checkpoints.database import CopyDamaged, FileCopies
from generalist.tools._builtin.checkpoints.versions import (
    Evidence,
    FileChange,
    FileVersion,
    is_same,
)

_CHANGED_SINCE = "Changed again since"
_OTHER_BRANCH = "The Git branch has changed"
_NOT_MEANT = "Changed during a call that did not plainly write them, so perhaps by you"
_NO_COPY = "Too large to keep a copy of, so this could not be redone"
_LARGEST_COMPARED = 2 * 1024 * 1024
# A shorter line, such as a closing bracket, turns up everywhere.
_SHORTEST_TELLING_LINE = 4


@dataclass(frozen=True, slots=True)
class RestoreStep:
    """Makes the file at `path`, which is as `now` describes, into `target`."""

    path: str
    now: FileVersion | None
    target: FileVersion | None
    doubt: str = ""
    source: str = ""
    """Where the very same file is now, if it has only to be moved back."""

    @property
    def is_folder(self) -> bool:
        return self.path.endswith("/")


@dataclass(slots=True)
class RestorePlan:
    """What a restore would do, and the changes that it would leave as they are."""

    steps: list[RestoreStep] = field(default_factory=list)
    lost: list[FileChange] = field(default_factory=list)
    """Changes to files of which no copy was kept."""
    ignored: list[FileChange] = field(default_factory=list)
    """Changes to ignored files that stay, such as a build's output or a server's log."""


def _is_left_alone(change: FileChange) -> bool:
    """Whether it is to an ignored file, or an unwatched folder, and was made in passing."""
    after = change.after
    if after is None or not (after.is_ignored or (change.is_folder and after.copy is None)):
        return False
    return change.before is None or change.evidence < Evidence.MEANT


def doubted_unless_meant(change: FileChange) -> FileChange:
    """However short a call is, the user's editor may save a file while it runs."""
    if change.doubt or change.is_folder or change.evidence >= Evidence.MEANT:
        return change
    return replace(change, doubt=_NOT_MEANT)


def can_be_restored(change: FileChange) -> bool:
    has_copy = change.before is None or change.before.copy is not None
    return has_copy and not _is_left_alone(change)


def plan_restore(
    changes: Sequence[FileChange],
    files: Mapping[str, FileVersion | None],
    is_on_other_branch: Callable[[str], bool],
) -> RestorePlan:
    """The steps that take back `changes`, with a doubt on each that may not be safe.

    `changes` has one for each path, and `files` says what is at each of them now.
    """
    due = [change for change in changes if not is_same(files[change.path], change.before)]
    sources = _find_moves(due, files)
    moved_away = set(sources.values())
    result = RestorePlan()
    for change in due:
        now = None if change.path in moved_away else files[change.path]
        doubt = _OTHER_BRANCH if is_on_other_branch(change.path) else change.doubt
        if not is_same(files[change.path], change.after):
            doubt = doubt or _CHANGED_SINCE
        source = sources.get(change.path)
        if source:
            result.steps.append(RestoreStep(change.path, now, files[source], doubt, source))
        elif now is None and change.before is None:
            continue
        elif can_be_restored(change):
            if now and now.copy is None and not change.is_folder:
                doubt = doubt or _NO_COPY
            result.steps.append(RestoreStep(change.path, now, change.before, doubt))
        elif change.before and change.before.copy is None:
            result.lost.append(change)
        else:
            result.ignored.append(change)
    return result


def _find_moves(
    due: Sequence[FileChange], files: Mapping[str, FileVersion | None]
) -> dict[str, str]:
    """For each path that is empty now, the path at which its file is, untouched.

    A folder that is not watched counts as one file.
    """
    paths = {}
    for change in due:
        now = files[change.path]
        if now and now.inode:
            paths[now.identity] = change.path
    sources = {}
    for change in due:
        if change.before and files[change.path] is None:
            source = paths.get(change.before.identity)
            is_same_kind = source and source.endswith("/") == change.is_folder
            if source and is_same_kind and is_same(files[source], change.before):
                sources[change.path] = paths.pop(change.before.identity)
    return sources


class LastCopyFinder:
    """Finds the steps that could destroy the last copy of something.

    Say that a turn moved text from one file to another, and the first cannot be put back. To put
    the second back would lose that text for good, so the user is asked. `history` has every single
    change, and `files` says what is at each of its paths now.
    """

    def __init__(
        self,
        history: Sequence[FileChange],
        files: Mapping[str, FileVersion | None],
        copies: FileCopies,
    ) -> None:
        self._history = history
        self._files = files
        self._copies = copies
        self._lines = cache(self._read_lines)

    def add_doubts(self, plan: RestorePlan) -> list[RestoreStep]:
        """The plan's steps, with a doubt for each that could remove such a copy."""
        certain = [step for step in plan.steps if step.now and step.now.size and not step.doubt]
        held = self._by_size_and_inode(certain, plan.steps)
        # The old versions that will not come back. Each step that is held back adds one more.
        staying = [
            (step.path, step.target) for step in plan.steps if step.doubt or step.path in held
        ]
        staying += ((change.path, change.before) for change in plan.ignored)
        staying += self._versions_by_others()
        while staying:
            more = self._by_content([step for step in certain if step.path not in held], staying)
            held |= more
            staying = [(step.path, step.target) for step in certain if step.path in more]
        steps = []
        for step in plan.steps:
            if step.path in held:
                step = replace(
                    step, doubt=f"May hold the only copy of {one_line(held[step.path], 80)}"
                )
            steps.append(step)
        return steps

    def _by_size_and_inode(
        self, candidates: Sequence[RestoreStep], steps: Sequence[RestoreStep]
    ) -> dict[str, str]:
        """For each candidate that may hold a lost file, the path of that file.

        No copy of a lost file was kept, so its content cannot be looked for.
        """
        moved_back = {step.target.identity for step in steps if step.target and step.source}
        losses = [(old, each) for old, each in self._losses() if old.identity not in moved_back]
        inodes = {old.inode: change.path for old, change in losses}
        sizes = {old.size: change.path for old, change in losses}
        deleted = next((change.path for _, change in losses if change.after is None), "")
        # A build rewrites many ignored files without naming any. One that is copied has been named.
        named = [(old.size, change.path) for old, change in losses if change.evidence]
        smallest_size, smallest_path = min(named, default=(0, ""))
        changes = (each for each in self._history if each.before != each.after)
        by_program = {each.path for each in changes if each.evidence < Evidence.FILE_TOOL}

        def what_it_holds(step: RestoreStep, now: FileVersion) -> str:
            exact = inodes.get(now.inode) or sizes.get(now.size)
            if exact:
                return exact
            if step.path not in by_program:
                return ""
            if deleted and step.target is None:
                return deleted
            if named and self._new_bytes(now, step.target) >= smallest_size:
                return smallest_path
            return ""

        found = {step.path: what_it_holds(step, step.now) for step in candidates if step.now}
        return {path: lost for path, lost in found.items() if lost}

    def _losses(self) -> list[tuple[FileVersion, FileChange]]:
        """What was replaced with no copy, and what a call mentioned that has gone since."""
        made: dict[str, FileVersion | None] = {}
        losses = []
        for change in self._history:
            old = change.before
            if old == change.after:
                continue
            was_made_by_calls = is_same(old, made.get(change.path))
            if (
                old
                and old.copy is None
                and (old.size or change.is_folder)
                and not was_made_by_calls
            ):
                losses.append((old, change))
            made[change.path] = None if change.doubt else change.after
        for change in self._history:
            if change.before and change.path not in made and self._files[change.path] is None:
                losses.append((change.before, replace(change, after=None)))
        return losses

    def _versions_by_others(self) -> Iterator[tuple[str, FileVersion | None]]:
        """What somebody else may have put in a file in mid-turn. No restore brings that back."""
        latest: dict[str, FileVersion | None] = {}
        for change in self._history:
            if change.before == change.after:
                continue
            if not is_same(change.before, latest.get(change.path, change.before)):
                yield change.path, change.before
            if change.doubt:
                yield change.path, change.after
            latest[change.path] = change.after

    def _by_content(
        self, candidates: Sequence[RestoreStep], staying: Sequence[tuple[str, FileVersion | None]]
    ) -> dict[str, str]:
        """For each candidate that holds text of a version that will not come back, what it holds.

        If a file is not put back, neither should one be to which its old text has moved.
        """
        if not candidates:
            return {}
        wholes = {old.copy: path for path, old in staying if old and old.copy}
        missing = {}
        for path, old in staying:
            for line in self._lines(old) - self._lines(self._files[path]):
                if len(line.strip()) >= _SHORTEST_TELLING_LINE:
                    missing[line] = path
        found = {}
        for step in candidates:
            if step.now and step.now.copy in wholes:
                found[step.path] = wholes[step.now.copy]
            elif missing:
                new_lines = self._lines(step.now) - self._lines(step.target)
                moved = new_lines & missing.keys()
                if moved:
                    found[step.path] = f"lines from {missing[min(moved)]}"
        return found

    def _new_bytes(self, now: FileVersion, target: FileVersion | None) -> int:
        """The size of the lines that a file has now, and would not have after the restore."""
        if not (target and self._lines(now) and self._lines(target)):
            return now.size
        new_lines = self._lines(now) - self._lines(target)
        return max(sum(map(len, new_lines)), now.size - target.size)

    def _read_lines(self, version: FileVersion | None) -> frozenset[bytes]:
        if version and version.copy and version.size <= _LARGEST_COMPARED:
            with suppress(CopyDamaged):
                content = b"".join(self._copies.parts(version.copy, version.size))
                return frozenset(content.splitlines(keepends=True))
        return frozenset()
