"""Files held in memory. Nothing of a source reaches the disk before it has been checked here."""

import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.core._internal import byte_size

MOST_BYTES = 100_000_000
MOST_FILES = 20_000
LARGEST_TAR = MOST_BYTES + 2048 * MOST_FILES  # This leaves room for headers and padding.
INSTALL_RECORD = ".installed.json"
_DEEPEST = 32
_LONGEST_PATH = 700
_CLUTTER = frozenset({"__pycache__", "__macosx", ".ds_store", INSTALL_RECORD})
NOT_CONTENT = _CLUTTER | {".git", "node_modules", ".venv"}


class TreeFile(NamedTuple):
    """One file or link of a tree."""

    data: bytes
    is_executable: bool = False
    is_link: bool = False
    """Whether it is a link, whose target is then its `data`. A link is never written to disk."""


Tree = dict[str, TreeFile]
"""A folder's files by relative path, with `/` between the names."""


class TreeBuilder:
    """Collects a tree from a folder or an archive, within the limits on size and names.

    Call `admit` before reading each file, so that nothing over the limits is ever read.
    """

    def __init__(self, ignored: frozenset[str] = NOT_CONTENT) -> None:
        self.tree: Tree = {}
        self._ignored = ignored
        self._bytes = 0
        self._files = 0

    def admit(self, name: str, size: int) -> str:
        """The path to keep a file under, or "" if it is ignored. Raises `ConfigError`."""
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
            raise ConfigError(f"The source names {name!r}, outside its own folder. Do not use it.")
        if len(parts) > _DEEPEST or len(name) > _LONGEST_PATH or re.search(r"[\0-\x1f]", name):
            raise ConfigError(f"The name {name[:80]!r} is too long or has a control character.")
        self._bytes += max(size, 0)
        self._files += 1
        if self._bytes > MOST_BYTES or self._files > MOST_FILES:
            raise too_large()
        is_ignored = any(part.lower() in self._ignored or part.startswith("._") for part in parts)
        return "" if is_ignored else "/".join(parts)

    def with_links_copied(self) -> Tree:
        """The tree, in which each link to another of its files has become a copy of that file."""
        for path, file in self.tree.items():
            target = self.tree.get(link_target(path, file)) if file.is_link else None
            if target and not target.is_link:
                self.admit(path, len(target.data))
                self.tree[path] = target
        return self.tree


def too_large() -> ConfigError:
    return ConfigError(
        f"A source may hold {byte_size(MOST_BYTES)} in {MOST_FILES:,} files, and this has more. "
        "Give one that holds only the skills."
    )


def link_target(path: str, link: TreeFile) -> str:
    """Where the link at `path` leads, relative to the top of its tree."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(link.data)))


def read_content(folder: Path) -> Tree:
    """The files that would be installed from this folder."""
    return _read_folder(folder, NOT_CONTENT).with_links_copied()


def read_as_it_is(folder: Path) -> Tree:
    """Everything in this folder that its owner could miss, with links left as links."""
    return _read_folder(folder, _CLUTTER).tree


def _read_folder(folder: Path, ignored: frozenset[str]) -> TreeBuilder:
    builder = TreeBuilder(ignored)
    for item in _walk(folder, ignored):
        status = item.lstat()
        if path := builder.admit(item.relative_to(folder).as_posix(), status.st_size):
            if stat.S_ISLNK(status.st_mode):
                builder.tree[path] = TreeFile(os.fsencode(item.readlink()), is_link=True)
            elif stat.S_ISREG(status.st_mode):
                builder.tree[path] = TreeFile(item.read_bytes(), bool(status.st_mode & 0o100))
    return builder


def _walk(folder: Path, ignored: frozenset[str]) -> Iterator[Path]:
    for item in sorted(folder.iterdir()):
        if item.name.lower() not in ignored:
            yield item
            if not item.is_symlink() and item.is_dir():
                yield from _walk(item, ignored)


def subtree(tree: Tree, folder: str) -> Tree:
    """The files below `folder`, with paths relative to it."""
    prefix = f"{folder}/" if folder else ""
    return {path[len(prefix) :]: file for path, file in tree.items() if path.startswith(prefix)}


def moved_into(tree: Tree, folder: str) -> Tree:
    return {posixpath.join(folder, path): file for path, file in tree.items()}


def write_tree(tree: Tree, folder: Path) -> None:
    """Write a tree into `folder`, which must not exist yet."""
    _refuse_collisions(tree)
    folder.mkdir(parents=True)
    for path, file in tree.items():
        if not file.is_link:
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o755 if file.is_executable else 0o644, exist_ok=False)
            target.write_bytes(file.data)


def _refuse_collisions(paths: Iterable[str]) -> None:
    """Refuse names that differ only in case or accents' form, which are one name on macOS."""
    seen: dict[str, str] = {}
    for path in paths:
        folders = [path[: slash.end()] for slash in re.finditer("/", path)]
        for name in (*folders, path):
            folded = unicodedata.normalize("NFC", name).casefold().rstrip("/")
            other = seen.setdefault(folded, name)
            if other != name:
                raise ConfigError(f"{other} and {name} are one name on some disks. Rename one.")
