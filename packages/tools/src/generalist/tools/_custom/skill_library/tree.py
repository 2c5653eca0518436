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
INSTALL_RECORD = ".installed.json"
_DEEPEST = 32
_LONGEST_PATH = 700
_LITTER = frozenset({"__pycache__", "__macosx", ".ds_store", INSTALL_RECORD})
NOT_CONTENT = _LITTER | {".git", "node_modules", ".venv"}


class TreeFile(NamedTuple):
    data: bytes
    is_executable: bool = False
    is_link: bool = False
    """If so, `data` is where it leads. A link is never written."""


Tree = dict[str, TreeFile]
"""By relative path, with `/` between the names."""


class TreeBuilder:
    """Builds a tree, within the limits and from harmless names."""

    def __init__(self, ignored: frozenset[str] = NOT_CONTENT) -> None:
        self.tree: Tree = {}
        self._ignored = ignored
        self._bytes = 0
        self._files = 0

    def admit(self, name: str, size: int) -> str:
        """The path to keep this entry under, or nothing if it is not content. Ask, then read."""
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
            raise ConfigError(f"The source names {name!r}, outside its own folder. Do not use it.")
        if len(parts) > _DEEPEST or len(name) > _LONGEST_PATH or re.search(r"[\0-\x1f]", name):
            raise ConfigError(f"The name {name[:80]!r} is too long or has a control character.")
        self._bytes = self._bytes + max(size, 0)
        self._files = self._files + 1
        if self._bytes > MOST_BYTES or self._files > MOST_FILES:
            raise too_large()
        is_litter = any(part.lower() in self._ignored or part.startswith("._") for part in parts)
        return "" if is_litter else "/".join(parts)

    def with_links_copied(self) -> Tree:
        """A link to another file of the tree becomes a copy of it."""
        for path, file in self.tree.items():
            target = self.tree.get(destination(path, file)) if file.is_link else None
            if target and not target.is_link:
                self.admit(path, len(target.data))
                self.tree[path] = target
        return self.tree


def too_large() -> ConfigError:
    return ConfigError(
        f"A source may hold {byte_size(MOST_BYTES)} in {MOST_FILES:,} files, and this has more. "
        "Give one that holds only the skills."
    )


def destination(path: str, link: TreeFile) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(link.data)))


def read_content(folder: Path) -> Tree:
    """What would be installed from this folder."""
    return _gather(folder, NOT_CONTENT).with_links_copied()


def read_as_it_is(folder: Path) -> Tree:
    """All in this folder that somebody could miss."""
    return _gather(folder, _LITTER).tree


def _gather(folder: Path, ignored: frozenset[str]) -> TreeBuilder:
    builder = TreeBuilder(ignored)
    for entry in _entries(folder, ignored):
        status = entry.lstat()
        if path := builder.admit(entry.relative_to(folder).as_posix(), status.st_size):
            if stat.S_ISLNK(status.st_mode):
                builder.tree[path] = TreeFile(os.fsencode(entry.readlink()), is_link=True)
            elif stat.S_ISREG(status.st_mode):
                builder.tree[path] = TreeFile(entry.read_bytes(), bool(status.st_mode & 0o100))
    return builder


def _entries(folder: Path, ignored: frozenset[str]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.lower() not in ignored:
            yield entry
            if not entry.is_symlink() and entry.is_dir():
                yield from _entries(entry, ignored)


def under(tree: Tree, folder: str) -> Tree:
    prefix = f"{folder}/" if folder else ""
    return {path[len(prefix) :]: file for path, file in tree.items() if path.startswith(prefix)}


def moved(tree: Tree, folder: str) -> Tree:
    return {posixpath.join(folder, path): file for path, file in tree.items()}


def write(tree: Tree, folder: Path) -> None:
    """Make `folder`, which must be new."""
    _refuse_collisions(tree)
    folder.mkdir(parents=True)
    for path, file in tree.items():
        if not file.is_link:
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o755 if file.is_executable else 0o644, exist_ok=False)
            target.write_bytes(file.data)


def _refuse_collisions(paths: Iterable[str]) -> None:
    """On macOS, one of two such files would silently take the other's place."""
    seen: dict[str, str] = {}
    for path in paths:
        for name in (*(path[: slash.end()] for slash in re.finditer("/", path)), path):
            other = seen.setdefault(unicodedata.normalize("NFC", name).casefold().rstrip("/"), name)
            if other != name:
                raise ConfigError(f"{other} and {name} are one name on some disks. Rename one.")
