"""Changes as a unified diff."""

import difflib
import re
import stat
from collections.abc import Iterator, Sequence

from generalist.core._internal import decode, one_line
from generalist.tools._builtin.checkpoints.database import CopyDamaged, FileCopies
from generalist.tools._builtin.checkpoints.versions import (
    Evidence,
    FileChange,
    FileVersion,
    is_same,
    without_holders,
)

_MOST_NAMES = 50
_LARGEST_SHOWN = 2 * 1024 * 1024
# Comparing can take time in the square of the number of lines.
_MOST_LINES_COMPARED = 20_000
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def describe(changes: Sequence[FileChange], copies: FileCopies, most_characters: int | None) -> str:
    """Notes at the end name whatever changed and is not shown, so only no change gives no text."""
    named = set(without_holders(change.path for change in changes))
    shown: list[str] = []
    length = 0
    notes: dict[str, list[str]] = {}
    for old_path, new_path in _moves(changes):
        notes.setdefault("Moved", []).append(f"{old_path} → {new_path}")
        named -= {old_path, new_path}
    for change in changes:
        if change.path not in named:
            continue
        if reason := _why_not_shown(change):
            notes.setdefault(reason, []).append(change.path)
        elif most_characters and length > most_characters:
            notes.setdefault("Changed too", []).append(change.path)
        else:
            shown.append("".join(_patch(change, copies)))
            length += len(shown[-1])
    text = "".join(shown)
    if most_characters and length > most_characters:
        text = text[:most_characters].rpartition("\n")[0] + "\n"
        text += "[Cut short. `generalist checkpoints show ID` prints all of a turn's changes.]\n"
    return text + "".join(_note(reason, paths) for reason, paths in notes.items())


def _moves(changes: Sequence[FileChange]) -> Iterator[tuple[str, str]]:
    deleted = (each for each in changes if each.before and each.before.inode and not each.after)
    gone = {each.before.identity: each for each in deleted if each.before}
    for change in changes:
        source = gone.get(change.after.identity) if change.after and not change.before else None
        if source and is_same(source.before, change.after):
            yield source.path, change.path


def _why_not_shown(change: FileChange) -> str:
    versions = [version for version in (change.before, change.after) if version]
    if change.before and change.before.copy is None:
        verb = "Changed" if change.after else "Deleted"
        return f"{verb}, with no copy kept (ignored or too large)"
    if change.is_folder:
        return "Folders made" if change.after else "Folders deleted"
    is_ignored = change.evidence < Evidence.MEANT and any(each.is_ignored for each in versions)
    if is_ignored or any(each.copy is None or each.size > _LARGEST_SHOWN for each in versions):
        verb = "Changed" if len(versions) == 2 else "Made" if change.after else "Deleted"
        return f"{verb}, but ignored or too large to show"
    return ""


def _patch(change: FileChange, copies: FileCopies) -> Iterator[str]:
    name = one_line(change.path, 1_000)
    yield f"--- a/{name}\n" if change.before else "--- /dev/null\n"
    yield f"+++ b/{name}\n" if change.after else "+++ /dev/null\n"
    if change.doubt:
        yield f"[{change.doubt}.]\n"
    if change.before and change.after and change.before.mode != change.after.mode:
        modes = stat.filemode(change.before.mode), stat.filemode(change.after.mode)
        yield "[The mode was {}, and is {}.]\n".format(*modes)
    old = _lines(change.before, copies)
    new = _lines(change.after, copies)
    if old is None or new is None:
        yield "[It is not text.]\n"
    elif old and new and max(len(old), len(new)) > _MOST_LINES_COMPARED:
        yield f"[It had {len(old):,} lines and has {len(new):,}: too many to compare.]\n"
    else:
        for line in list(difflib.unified_diff(old, new))[2:]:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(version: FileVersion | None, copies: FileCopies) -> list[str] | None:
    if version is None:
        return []
    try:
        text = decode(b"".join(copies.parts(version.copy or "", version.size)))
    except CopyDamaged:
        return None
    return None if text is None else _LINE.findall(text)


def _note(what: str, paths: list[str]) -> str:
    names = ", ".join(one_line(path, 80) for path in paths[:_MOST_NAMES])
    more = f" and {len(paths) - _MOST_NAMES:,} more" if len(paths) > _MOST_NAMES else ""
    return f"[{what}: {names}{more}]\n"
