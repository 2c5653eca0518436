"""What the model is told about files: their names, which of them changed, and previews.

Previews are for small models, which would otherwise guess at text that they have not read.
"""

import difflib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from generalist.core._internal import (
    NO_FILE_CHANGED,
    is_secret_file_name,
    lazy_regex,
    may_hold_secret,
)
from generalist.host.files import NotText, read_start, user_text
from generalist.tools._builtin.files.ignoring import is_ignored, rules_above, rules_in
from generalist.tools._builtin.watching.index import IndexChange

_PLAIN = lazy_regex(r"[\w./@+=~()\[\] -]+")
_MOST_NAMED = 10
_MOST_UNWATCHED = 3
_WORD = lazy_regex(r"""[`"']([^`"'\n]{1,200})[`"']|(@?[\w./+-]{1,200})""")
_MOST_WORDS = 400
_MOST_LINES = 30
_MOST_CHARACTERS = 1_000


def quoted(name: str) -> str:
    """A name, quoted as in Python if it could pass for two names or for part of the note."""
    if _PLAIN.fullmatch(name) and name == name.strip():
        return name
    return repr(name).replace("<", r"\x3c")


def relative(path: str, cwd: str) -> str:
    """The path as a script in `cwd` would write it. A folder keeps its slash."""
    return os.path.relpath(path, cwd) + ("/" if path.endswith("/") else "")


def some_of(names: Sequence[str], most: int) -> str:
    listed = ", ".join(map(quoted, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def summarise(changes: Sequence[IndexChange], unwatched: Sequence[str], cwd: str) -> str:
    """The line that says which files a call changed. `changes` are sorted by path."""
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
        return NO_FILE_CHANGED
    folders = [relative(f"{folder}/", cwd) for folder in unwatched]
    return f"{NO_FILE_CHANGED} Not watched: {some_of(folders, _MOST_UNWATCHED)}"


def _verb(change: IndexChange) -> str:
    if change.before is None:
        return "Created"
    return "Changed" if change.after else "Deleted"


def named_files(prompt: str, cwd: Path) -> Iterator[str]:
    """The words of a prompt that name files. One after an `@` is attached already."""
    seen = set()
    for in_quotes, bare in _WORD.findall(prompt)[:_MOST_WORDS]:
        name = in_quotes or bare.rstrip(".")
        is_file = name not in seen and os.path.isfile(cwd / name)  # noqa: PTH113 (`Path` may raise)
        seen.add(name)
        if is_file:
            yield name


def is_ordinary(path: Path, root: Path) -> bool:
    """Whether a file is in the project, and not linked, hidden, ignored or named as a secret."""
    path = Path(os.path.normpath(path))
    if Path(os.path.realpath(path)) != path or not path.is_relative_to(root):
        return False
    parts = path.relative_to(root).parts
    if any(part.startswith(".") or is_secret_file_name(part) for part in parts):
        return False
    rules = rules_above(root, root)
    step = root
    for part in parts:
        rules = rules_in(step, rules)
        step /= part
        if is_ignored(rules, str(step), is_folder=step != path):
            return False
    return True


def start_of(path: Path) -> str:
    """The first lines of a text file, and whether there are more. Empty if it holds a secret."""
    data = read_start(str(path), 1 << 16)
    try:
        text = user_text(data or b"", keep_line_ends=True)
    except NotText:
        return ""
    if not text or may_hold_secret(text):
        return ""
    start = _first_lines(text.splitlines(), "[The file goes on. Read it to see the rest.]")
    # A model that appends to the file must know whether its last line is ended.
    return text if start + "\n" == text else start


def difference(change: IndexChange) -> str:
    """What a call made of a small text file. Empty if that is not known, or holds a secret."""
    before = change.before.content if change.before else b""
    after = change.after.content if change.after else None
    if before is None or after is None:
        return ""
    try:
        old = user_text(before, keep_line_ends=True)
        new = user_text(after, keep_line_ends=True)
    except NotText:
        return ""
    if may_hold_secret(old + new):
        return ""
    if not old:
        return _first_lines(new.splitlines(), "[and more]") or "(It is empty.)"
    if max(old.count("\n"), new.count("\n")) > 3_000:
        return ""  # Comparing can take quadratic time.
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1)
    return _first_lines([line for line in list(lines)[2:] if line[0] != "@"], "[and more]")


def _first_lines(lines: list[str], remark: str) -> str:
    start = "\n".join(lines[:_MOST_LINES])
    if len(start) > _MOST_CHARACTERS:
        start = start[:_MOST_CHARACTERS].rpartition("\n")[0] or start[:_MOST_CHARACTERS]
    elif len(lines) <= _MOST_LINES:
        return start
    return f"{start}\n{remark}"
