"""The files in the copy that no commit holds.

Those that were there before an item, such as a virtual environment, are what the tests run in.
What the item adds to them or changes will be missing from a clone, so the test must not see it.
"""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from generalist.host.files import write_atomically

_LARGEST_SAVED = 10 << 20
_NOT_THE_PROJECTS = (".git", ".generalist", ".generalist.env")


class _Stamp(NamedTuple):
    """Enough of a file's status to notice that it has changed."""

    mode: int
    size: int = 0
    modified: int = 0


class IgnoredFiles:
    """Saves the working copy's ignored files before an item, so that its changes can be undone.

    They are saved in a folder beside the copy. Wherever a method takes `tracked`, that is every
    path in Git's index. Every method blocks, and may raise `OSError`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._own_folder = self._folder.with_name(f"{folder.name}.ignored")
        self._saved = self._own_folder / "saved"
        self._aside = self._own_folder / "aside"
        self._record = self._own_folder / "before-the-item.json"
        self._before: dict[str, _Stamp] = {}
        self._moved: list[str] = []

    def remember(self, tracked: Collection[str]) -> None:
        """An item begins. Save the files as they are, so that its changes can be taken back."""
        self._before = _scan(self._folder, tracked)
        self._saved.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = _scan(self._saved, ())
        for name, stamp in saved.items():
            if not stat.S_ISDIR(stamp.mode) and self._before.get(name) != stamp:
                _remove(self._saved / name)
        for name, stamp in self._before.items():
            is_file = stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode)
            if is_file and stamp.size <= _LARGEST_SAVED and saved.get(name) != stamp:
                _copy(self._folder / name, self._saved / name)
        write_atomically(self._record, json.dumps(list(self._before)).encode(), durable=False)

    def finish(self) -> None:
        """The item has been committed or rolled back."""
        _remove(self._aside)
        self._moved = []
        self._record.unlink(missing_ok=True)

    def changes(self, tracked: Collection[str]) -> list[str]:
        """What the item has added, changed or removed. A new folder is named as a whole."""
        now = _scan(self._folder, tracked)
        added = _outermost(now.keys() - self._before.keys())
        changed = [
            name
            for name, stamp in self._before.items()
            if now.get(name) != stamp and name not in tracked and self._was_saved(name)
        ]
        return sorted([*added, *changed])

    def set_aside(self, tracked: Collection[str], *, keep_dependencies: bool) -> list[str]:
        """Take the item's changes away until `put_back`, and return their names.

        A whole new folder of dependencies stays. With `keep_dependencies`, so do changes to one.
        """
        _remove(self._aside)
        self._moved = []
        for name in self.changes(tracked):
            holder = self._dependency_folder(name)
            if holder is None or (holder in self._before and not keep_dependencies):
                self._take_back(name)
                self._moved.append(name)
        return self._moved

    def put_back(self) -> None:
        for name in self._moved:
            if self._stays_inside(name):
                _remove(self._folder / name)
                if os.path.lexists(self._aside / name):
                    _move(self._aside / name, self._folder / name)
        self._moved = []

    def roll_back(self, tracked: Collection[str]) -> None:
        _remove(self._aside)
        for name in self.changes(tracked):
            self._take_back(name)

    def clear_after_kill(self, tracked: Collection[str]) -> Path | None:
        """Move away what an unfinished item added, and return where to.

        It is not deleted, since the user may have made some of it since.
        """
        if not self._record.exists():
            return None
        added = _scan(self._folder, tracked).keys() - set(json.loads(self._record.read_text()))
        names = [name for name in _outermost(added) if self._dependency_folder(name) is None]
        destination = None
        if names:
            destination = Path(tempfile.mkdtemp(prefix="unfinished-", dir=self._own_folder))
            for name in names:
                _move(self._folder / name, destination / name)
        self.finish()
        return destination

    def _was_saved(self, name: str) -> bool:
        return not stat.S_ISDIR(self._before[name].mode) and os.path.lexists(self._saved / name)

    def _take_back(self, name: str) -> None:
        if not self._stays_inside(name):
            return
        if os.path.lexists(self._folder / name):
            _move(self._folder / name, self._aside / name)
        if name in self._before:
            _copy(self._saved / name, self._folder / name)

    def _stays_inside(self, name: str) -> bool:
        """The model may have put a link in place of a folder, and we work outside the sandbox."""
        above = (self._folder / folder for folder in Path(name).parents)
        return not any(path.is_symlink() or path.is_file() for path in above)

    def _dependency_folder(self, name: str) -> str | None:
        """The `node_modules` or virtual environment that this is, or is in."""
        for path in reversed((Path(name), *Path(name).parents[:-1])):
            if path.name == "node_modules" or (self._folder / path / "pyvenv.cfg").is_file():
                return str(path)
        return None


def _scan(folder: Path, tracked: Collection[str]) -> dict[str, _Stamp]:
    """All that is not `tracked`. Git's own listing skips nested repositories and empty folders."""
    committed = {*tracked, *(str(above) for name in tracked for above in Path(name).parents)}
    found = {}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        for entry in list(os.scandir(folder / prefix)):
            name = prefix + entry.name
            if name in _NOT_THE_PROJECTS:
                continue
            status = entry.stat(follow_symlinks=False)
            stamp = _Stamp(status.st_mode, status.st_size, status.st_mtime_ns)
            if stat.S_ISDIR(status.st_mode):
                stamp = _Stamp(stat.S_IFDIR)
                if os.access(entry, os.R_OK | os.X_OK):
                    waiting.append(f"{name}/")
            if name not in committed:
                found[name] = stamp
    return found


def _outermost(names: Collection[str]) -> list[str]:
    return [name for name in names if name.rpartition("/")[0] not in names]


def _copy(source: Path, target: Path) -> None:
    _remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
