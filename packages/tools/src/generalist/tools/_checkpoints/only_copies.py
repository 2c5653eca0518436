"""Finding the files that may hold the last copy of something that a restore cannot bring back.

No copy is kept of an ignored file, so its content cannot be looked for. This goes by what is known
of it: its inode, its size, and whether the call that changed it named it.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from generalist.tools._checkpoints.copies import Copies, CopyDamaged
from generalist.tools._checkpoints.planning import Step
from generalist.tools._checkpoints.versions import Change, Version, is_same

_LARGEST_COMPARED = 2 * 1024 * 1024


def holders(steps: Sequence[Step], history: Sequence[Change], copies: Copies) -> set[str]:
    """The paths of the steps that could remove such a copy. `history` has every single change."""
    moved_back = {step.target.identity for step in steps if step.target and step.source}
    losses = [(old, each) for old, each in _losses(history) if old.identity not in moved_back]
    inodes = {old.inode for old, _ in losses}
    sizes = {old.size for old, _ in losses}
    has_deletion = any(change.after is None for _, change in losses)
    # A build rewrites many ignored files without naming any. One that is copied has been named.
    smallest_named = min((old.size for old, change in losses if change.is_named), default=None)

    def may_hold_one(now: Version, target: Version | None) -> bool:
        if now.inode in inodes or now.size in sizes or (has_deletion and target is None):
            return True
        return smallest_named is not None and _new_bytes(now, target, copies) >= smallest_named

    found = {
        step.path
        for step in steps
        if step.now and step.now.size and may_hold_one(step.now, step.target)
    }
    return found | _holders_of_doubtful(steps, found)


def _losses(history: Sequence[Change]) -> list[tuple[Version, Change]]:
    """The versions that were replaced with no copy, but for those that the calls had made."""
    made: dict[str, Version | None] = {}
    losses = []
    for change in history:
        old = change.before
        is_their_own = is_same(old, made.get(change.path))
        if old and old.copy is None and (old.size or change.is_folder) and not is_their_own:
            losses.append((old, change))
        made[change.path] = None if change.doubt else change.after
    return losses


def _holders_of_doubtful(steps: Sequence[Step], also_in_doubt: set[str]) -> set[str]:
    """If a file may not go back, neither should the one to which its content has moved."""
    by_content = defaultdict(list)
    for step in steps:
        if step.now and step.now.copy and step.now.size:
            by_content[step.now.copy].append(step)
    found: set[str] = set()
    pending = [step for step in steps if step.doubt or step.path in also_in_doubt]
    while pending:
        target = pending.pop().target
        if target and target.copy and target.copy in by_content:
            more = by_content.pop(target.copy)
            found.update(step.path for step in more)
            pending += more
    return found


def _new_bytes(now: Version, target: Version | None, copies: Copies) -> int:
    """The size of the lines that a file has now, and would not have after the restore."""
    if now.copy and target and target.copy and max(now.size, target.size) <= _LARGEST_COMPARED:
        with suppress(CopyDamaged):
            kept = set(b"".join(copies.parts(target.copy, target.size)).splitlines(keepends=True))
            lines = b"".join(copies.parts(now.copy, now.size)).splitlines(keepends=True)
            return sum(len(line) for line in lines if line not in kept)
    return now.size
