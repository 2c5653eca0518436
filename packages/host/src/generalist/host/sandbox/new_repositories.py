"""Making harmless the repositories that sandboxed code creates.

A mount can protect only a repository that existed when the program started. So after each call,
anything in a new one that could make Git run a program is renamed.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from generalist.host.files import read_start
from generalist.host.git import common_folder, git_folder
from generalist.host.paths import opened, real

_LARGEST = 1 << 16
_HEADER = re.compile(r'\[(\w+)(?: "[^"\\]*")?\]')
_SETTING = re.compile(r"(\w+) = [^\\]*")
_HARMLESS_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode)|extensions\.(objectformat|refstorage)|remote\.(url|fetch|tagopt)"
    r"|branch\.(remote|merge)|user\.(name|email)",
    re.IGNORECASE,
)


class NewRepositoryGuard:
    """Tells the repositories that appear during a sandboxed call from the user's own.

    `find` lists each `.git` in the project, and `warn` tells the user what was renamed.
    """

    def __init__(
        self, project: Path, find: Callable[[], set[Path]], warn: Callable[[str], None]
    ) -> None:
        self._project = project
        self._find = find
        self._warn = warn
        self._known: set[Path] | None = None
        self._watches: dict[object, list[str]] = {}

    @contextmanager
    def watch(self, *, outside: bool) -> Iterator[list[str]]:
        """Wrap a call in this. Afterwards, the list says what was renamed while it ran.

        What a call makes `outside` the sandbox, with the user's consent, counts as the user's own.
        """
        if self._watches:
            self._check()  # A script may have made one before it made this call.
        before = self._find()
        if not self._watches:
            self._known = before
        key = object()
        self._watches[key] = []
        try:
            yield self._watches[key]
        finally:
            if outside and self._known is not None:
                self._known |= self._find() - before
            self._check()
            del self._watches[key]

    def _check(self) -> None:
        if self._known is None:
            return
        new = self._find() - self._known
        if not new:
            return
        above = (folder / ".git" for folder in (self._project, *self._project.parents))
        users_own = {*self._known, *above} - new
        trusted = {real(common_folder(git_folder(marker.parent))) for marker in users_own}
        for marker in sorted(new):
            for note in _make_harmless(marker, self._project, trusted):
                self._warn(note)
                for notes in self._watches.values():
                    notes.append(note)


def _make_harmless(marker: Path, project: Path, trusted: Collection[Path]) -> Iterator[str]:
    """Rename what could make Git run a program in the repository of this `.git`, and say so.

    The `trusted` Git folders are the user's own, which a new worktree may share.
    """
    folders = _git_folders(marker)
    if folders == {marker}:
        yield from (_move_aside(path, project) for path in _dangerous_paths(marker))
    elif not folders or any(
        not folder.is_relative_to(project) or _dangerous_paths(folder)
        for folder in folders - {*trusted}
    ):
        yield _move_aside(marker, project)


def _git_folders(marker: Path) -> set[Path]:
    """Where its hooks and config are. Empty if Git might find them somewhere else.

    `git_folder` makes the best of any file. Here the file is a script's, so only the exact form
    that Git writes is believed.
    """
    folder: Path | None = marker
    if marker.is_symlink() or not os.path.isdir(marker):  # noqa: PTH112 (Path's can raise.)
        folder = _follow(marker, "gitdir: ")
    if folder and os.path.lexists(folder / "commondir"):
        common = _follow(folder / "commondir", "")
        return {folder, common} if common else set()
    return {folder} if folder else set()


def _follow(file: Path, prefix: str) -> Path | None:
    found = re.fullmatch(rf"{prefix}([^\s\0]+(?: [^\s\0]+)*)\n?", _text(file) or "")
    if not found:
        return None
    target = file.parent / found[1]
    return None if any(map(os.path.islink, (target, *target.parents))) else real(target)


def _dangerous_paths(folder: Path) -> list[Path]:
    checks = {
        "config": _is_harmless_config,
        "config.worktree": _is_harmless_config,
        "hooks": _has_only_samples,
    }
    present = (folder / name for name in checks if os.path.lexists(folder / name))
    return [path for path in present if not checks[path.name](path)]


def _has_only_samples(hooks: Path) -> bool:
    with suppress(OSError):
        return not hooks.is_symlink() and all(h.suffix == ".sample" for h in hooks.iterdir())
    return False


def _is_harmless_config(config: Path) -> bool:
    """Whether it has only harmless settings, in the form that Git itself writes.

    In any other form, Git might read the file differently than we do.
    """
    text = _text(config)
    if text is None:
        return False
    section = ""
    for line in filter(None, (line.strip(" \t\r") for line in text.split("\n"))):
        if header := _HEADER.fullmatch(line):
            section = header[1]
            continue
        setting = _SETTING.fullmatch(line)
        if not (setting and _HARMLESS_SETTING.fullmatch(f"{section}.{setting[1]}")):
            return False
    return True


def _text(file: Path) -> str | None:
    """All of a small, ordinary file."""
    content = read_start(file, _LARGEST)
    if content is None or len(content) == _LARGEST:
        return None
    return os.fsdecode(content)


def _move_aside(path: Path, project: Path) -> str:
    aside = f"{path.name}.untrusted-{os.urandom(4).hex()}"
    danger = f"{str(path.relative_to(project))!r}, in a new repository, could make Git run programs"
    try:
        with opened(path.parent) as folder:
            with suppress(OSError):  # A script may have made the folder read-only.
                os.chmod(".", os.fstat(folder).st_mode & 0o7777 | 0o700, dir_fd=folder)
            os.rename(path.name, aside, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        return f"{danger}, and could not be renamed ({error.strerror}). Check it before using Git."
    return f"{danger} outside the sandbox, so it was renamed to {aside}."
