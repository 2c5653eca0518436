"""The line that tells the model which files a call changed."""

from collections.abc import Sequence

from generalist.tools._builtin.workspace.index import Change
from generalist.tools._builtin.workspace.names import relative, some_of

_MOST_NAMED = 10
_MOST_UNWATCHED = 3


def summarise(changes: Sequence[Change], unwatched: Sequence[str], cwd: str) -> str:
    """`changes` are sorted by path."""
    groups: dict[str, list[str]] = {"Created": [], "Changed": [], "Deleted": []}
    for index, change in enumerate(changes):
        following = changes[index + 1].path if index + 1 < len(changes) else ""
        # A folder is worth naming only when nothing in it is.
        if not (change.path.endswith("/") and following.startswith(change.path)):
            groups[_verb(change)].append(relative(change.path, cwd))
    parts = [f"{verb}: {some_of(names, _MOST_NAMED)}." for verb, names in groups.items() if names]
    if parts:
        return " ".join(parts)
    if not unwatched:
        return "No project file changed."
    folders = [relative(f"{folder}/", cwd) for folder in unwatched]
    return f"No project file changed. Not watched: {some_of(folders, _MOST_UNWATCHED)}"


def _verb(change: Change) -> str:
    if change.before is None:
        return "Created"
    return "Changed" if change.after else "Deleted"
