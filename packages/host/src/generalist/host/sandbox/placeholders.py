"""Stand-ins for protected paths that do not exist, since only what exists can be mounted on."""

import os
from contextlib import suppress
from pathlib import Path

from generalist.host.locks import try_lock
from generalist.host.paths import opened

_USUAL = {"commondir", "config.worktree", ".git", ".generalist", ".generalist.env"}


class Placeholders:
    """Makes stand-ins in the project, so that a script cannot create a protected path.

    They are empty folders, which Git does not show, and files that mean nothing to Git. Each
    session that relies on them holds a shared lock on the project, and the last one removes them.
    """

    def __init__(self, project: Path) -> None:
        self._project = project
        self._made: dict[Path, bytes | None] = {}
        self._lock: int | None = None

    def are_present(self) -> bool:
        """Whether a session has left any, judged quickly by those that only we would make."""
        with suppress(OSError):
            return (
                (self._project / ".generalist.env").is_dir()
                or (self._project / ".git/commondir").is_file()
                or not any((self._project / ".git").iterdir())
            )
        return False

    def ensure(self, path: Path, content: bytes | None) -> Path:
        """What to protect so that `path` cannot be made: it, or the file that is in its way."""
        if self._lock is None:
            self._lock = os.open(self._project, os.O_RDONLY)
            with suppress(OSError):
                try_lock(self._lock, shared=True)
        if os.path.lexists(path):
            if path.name in _USUAL:
                # It may be one that another session left behind.
                self._made.setdefault(path, content)
            return path
        above = self.ensure(path.parent, None)
        if not above.is_dir():
            return above
        try:
            with opened(above) as folder:
                _make(path.name, folder, content)
        except FileExistsError:
            return path
        except OSError:
            return above
        self._made[path] = content
        return path

    def remove(self) -> None:
        """Remove those that nobody has filled, unless another session may still rely on them."""
        lock = self._lock
        self._lock = None
        if lock is None:
            return
        with suppress(OSError):
            is_last = try_lock(lock)
            while is_last and self._made:
                path, content = self._made.popitem()
                # The project may have been renamed since, so its descriptor is the way there.
                inside = path.parent.relative_to(self._project)
                with suppress(OSError), opened(inside, lock) as folder:
                    _remove(path.name, folder, content)
        os.close(lock)


def _make(name: str, folder: int, content: bytes | None) -> None:
    if content is None:
        os.mkdir(name, dir_fd=folder)
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with os.fdopen(os.open(name, flags, 0o644, dir_fd=folder), "wb") as file:
        file.write(content)


def _remove(name: str, folder: int, content: bytes | None) -> None:
    if content is None:
        os.rmdir(name, dir_fd=folder)
        return
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
        if file.read(len(content) + 1) == content:
            os.unlink(name, dir_fd=folder)
