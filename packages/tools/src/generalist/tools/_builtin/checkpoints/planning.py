"""Working out what it would take to put files back, and where that could lose something."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from generalist.tools._builtin.checkpoints.versions import Change, Evidence, Version, is_same

_CHANGED_SINCE = "Changed again since"
_OTHER_BRANCH = "The Git branch has changed"
_NO_COPY = "Too large to keep a copy of, so this could not be redone"


@dataclass(frozen=True, slots=True)
class Step:
    """Makes the file at `path`, which is as `now` describes, into `target`."""

    path: str
    now: Version | None
    target: Version | None
    doubt: str = ""
    source: str = ""
    """Where the very same file is now, if it has only to be moved back."""

    @property
    def is_folder(self) -> bool:
        return self.path.endswith("/")


@dataclass(slots=True)
class Steps:
    steps: list[Step] = field(default_factory=list)
    lost: list[Change] = field(default_factory=list)
    """Changes to files of which no copy was kept."""
    ignored: list[Change] = field(default_factory=list)
    """Changes to ignored files that stay, such as a build's output or a server's log."""


def is_left_alone(change: Change) -> bool:
    """Whether it is to an ignored file, or an unwatched folder, and was made in passing."""
    after = change.after
    if after is None or not (after.is_ignored or (change.is_folder and after.copy is None)):
        return False
    return change.before is None or change.evidence < Evidence.MEANT


def can_be_restored(change: Change) -> bool:
    has_copy = change.before is None or change.before.copy is not None
    return has_copy and not is_left_alone(change)


def work_out(
    changes: Sequence[Change], files: Mapping[str, Version | None], *, is_other_branch: bool
) -> Steps:
    """`changes` has one for each path, and `files` says what is at each of them now."""
    due = [change for change in changes if not is_same(files[change.path], change.before)]
    sources = _find_moves(due, files)
    moved_away = set(sources.values())
    result = Steps()
    for change in due:
        now = None if change.path in moved_away else files[change.path]
        doubt = _OTHER_BRANCH if is_other_branch else change.doubt
        if not is_same(files[change.path], change.after):
            doubt = doubt or _CHANGED_SINCE
        if source := sources.get(change.path):
            result.steps.append(Step(change.path, now, files[source], doubt, source))
        elif now is None and change.before is None:
            continue
        elif can_be_restored(change):
            if now and now.copy is None and not change.is_folder:
                doubt = doubt or _NO_COPY
            result.steps.append(Step(change.path, now, change.before, doubt))
        elif change.before and change.before.copy is None:
            result.lost.append(change)
        else:
            result.ignored.append(change)
    return result


def _find_moves(due: Sequence[Change], files: Mapping[str, Version | None]) -> dict[str, str]:
    """For each path that is empty now, the path at which its file is, untouched.

    A folder that is not watched counts as one file.
    """
    places = {
        now.identity: change.path for change in due if (now := files[change.path]) and now.inode
    }
    sources = {}
    for change in due:
        if change.before and files[change.path] is None:
            source = places.get(change.before.identity)
            is_same_kind = source and source.endswith("/") == change.is_folder
            if source and is_same_kind and is_same(files[source], change.before):
                sources[change.path] = places.pop(change.before.identity)
    return sources
