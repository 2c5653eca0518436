"""Finding the paths that `hide` globs match in a project, quickly enough for each command."""

import fnmatch
import os
import re
import sys
import time
import weakref
from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from pathlib import Path

from generalist.core._internal import lazy_regex, record
from generalist.host.folder_events import FolderEvents

_NOT_ENTERED = {".git", "node_modules", "site-packages", "__pycache__"}
_CLOCK_TICK_NS = 50_000_000
_WILDCARD = lazy_regex(r"[*?\[]")


@record
class _Listing:
    """What a folder held when it was last read."""

    inode: int | None = None
    changed: int | None = None
    """When a name in it last changed. `None` while another change could get the same time."""
    hidden: list[Path] = field(default_factory=list)
    subfolders: set[str] = field(default_factory=set)
    """Only those in which a glob could match."""


class ProjectScanner:
    """Finds the paths that match the user's `hide` globs. One with no `/` matches at any depth.

    The first search reads each folder in which a glob could match. After that, Linux says which
    have changed. A folder that it cannot watch, which on macOS is every one, costs an `lstat`.
    Use it from one thread at a time.
    """

    def __init__(self, project: Path, globs: Sequence[str]) -> None:
        self._project = str(project)
        self._forms = [form for glob in globs for form in sorted(_forms(glob))]
        flags = re.IGNORECASE if sys.platform == "darwin" else re.NOFLAG
        self._is_hidden = re.compile("|".join(map(fnmatch.translate, self._forms)), flags).match
        self._may_hold_match = re.compile("|".join(map(_folders_for, self._forms)), flags).match
        self._listings: dict[str, _Listing] = {}
        self._hidden: dict[str, list[Path]] = {}
        """The matches by folder. Few folders have any, so these are quick to go through."""

    def patterns(self) -> list[str]:
        """Regular expressions for each absolute path that is hidden, whether or not it exists."""
        project = re.escape(self._project)
        return [
            f"{project}(?=/){fnmatch.translate(form + inside)}"
            for form in self._forms
            for inside in ("", "/*")
        ]

    def hidden(self) -> list[Path]:
        """The paths that match now, and the folders that could not be searched. This blocks."""
        if not self._forms:
            return []
        if self._project not in self._listings:
            self._read(self._project)
        # A folder comes before what is in it, which may have gone or moved with it.
        for folder in sorted(self._events.take_changed()):
            if folder in self._listings:
                self._read(folder)
        return [path for paths in self._hidden.values() for path in paths]

    @cached_property
    def _events(self) -> FolderEvents:
        events = FolderEvents()
        weakref.finalize(self, events.close)
        return events

    def _read(self, top: str) -> None:
        """Bring a folder up to date, with all the subfolders that are new in it."""
        pending = [top]
        while pending:
            folder = pending.pop()
            before = self._listings.get(folder, _Listing())
            self._events.watch(folder)  # First, so that nothing can happen unseen between the two.
            now = self._look(folder, before)
            if now is before:
                continue
            # A folder that was replaced has other subfolders, even if their names are known.
            kept = before.subfolders & now.subfolders if now.inode == before.inode else set()
            for subfolder in before.subfolders - kept:
                self._forget(subfolder)
            pending += now.subfolders - kept
            self._listings[folder] = now
            self._hidden.pop(folder, None)
            if now.hidden:
                self._hidden[folder] = now.hidden

    def _forget(self, top: str) -> None:
        pending = [top]
        while pending:
            folder = pending.pop()
            self._events.forget(folder)
            self._hidden.pop(folder, None)
            pending += self._listings.pop(folder).subfolders

    def _look(self, folder: str, before: _Listing) -> _Listing:
        try:
            status = os.lstat(f"{folder}/.")
            if status.st_ino == before.inode and status.st_ctime_ns == before.changed:
                return before
            is_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
            listing = _Listing(status.st_ino, status.st_ctime_ns if is_settled else None)
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._add(entry, listing)
        except (FileNotFoundError, NotADirectoryError):
            return _Listing()
        except OSError:
            # Otherwise a script could keep a folder from being searched, as with chmod.
            return _Listing(hidden=[Path(folder)])
        return listing

    def _add(self, entry: os.DirEntry[str], listing: _Listing) -> None:
        from_project = entry.path[len(self._project) :]
        if self._is_hidden(from_project):
            listing.hidden.append(Path(entry))
        elif (
            entry.is_dir(follow_symlinks=False)
            and entry.name not in _NOT_ENTERED
            and self._may_hold_match(f"{from_project}/")
        ):
            listing.subfolders.add(entry.path)


def _forms(glob: str) -> set[str]:
    """Patterns for a path from the project that begins with `/`. In them, `*` crosses folders."""
    glob = glob.rstrip("/")
    form = f"/{glob.removeprefix('./')}" if "/" in glob else f"*/{glob}"
    return {form, form.replace("/**/", "/"), form.removesuffix("/**")}


def _folders_for(form: str) -> str:
    """An expression for the folders, written as `/a/b/`, under which `form` could match."""
    fixed_start = _WILDCARD.split(form)[0]
    on_the_way = [fixed_start[: slash.end()] for slash in re.finditer("/", fixed_start)]
    expressions = [rf"{re.escape(folder)}\Z" for folder in on_the_way]
    if fixed_start != form:
        expressions.append(re.escape(fixed_start))
    return "|".join(expressions)
