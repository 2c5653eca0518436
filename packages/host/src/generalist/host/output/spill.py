"""The file that holds all of an output that was too long to return."""

import os
import re
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_PREFIX = "generalist-output-"
_NAMED = re.compile(rf"(?:All of it is|\) are) in (/[^\n]{{0,1000}}?/{_PREFIX}[\w-]+\.txt)")
_LARGEST_FILE = 2 << 30
_KEPT_BYTES = 4 << 30
_KEPT_SECONDS = 7 * 24 * 3600


class Spill:
    """A private temporary file, made at the first write, that outlives this process.

    Its name holds the id of its conversation, so that it can be deleted with that.
    """

    def __init__(self, folder: Path | None, conversation_id: str) -> None:
        self._folder = folder
        self._prefix = _prefix_for(conversation_id) if conversation_id else _PREFIX
        self._path = ""
        self._size = 0
        self._problem = ""

    @property
    def whereabouts(self) -> str:
        """A sentence for the model."""
        if not self._problem:
            return f"All of it is in {self._path}"
        if not self._size:
            return f"It could not be saved: {self._problem}"
        return f"Its first {self._size:,} bytes ({self._problem}) are in {self._path}"

    def write(self, pieces: list[str]) -> None:
        """Append text. This blocks, and never raises: `whereabouts` tells of any failure."""
        if self._problem:
            return
        try:
            with os.fdopen(self._open(), "wb") as file:
                for piece in pieces:
                    self._size += file.write(piece.encode()[: _LARGEST_FILE - self._size])
        except OSError as error:
            self._problem = error.strerror or str(error)
            self._size = _size_of(self._path)
        if self._size >= _LARGEST_FILE:
            self._problem = "the most that is saved"

    def _open(self) -> int:
        if self._path:
            return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        _prune(self._folder or Path(tempfile.gettempdir()))
        descriptor, self._path = tempfile.mkstemp(".txt", self._prefix, self._folder)
        return descriptor


def remove_spills(conversation_id: str, outputs: Sequence[str]) -> int:
    """Delete a conversation's files, and return how many there were. Raises `OSError`.

    Its `outputs` tell which temporary folders it used, and name the files that bear no id.
    """
    named = {Path(path) for output in outputs for path in _NAMED.findall(output)}
    temporary = Path(tempfile.gettempdir())
    folders = {temporary, *temporary.glob("generalist-sandbox-*/shared")}
    folders.update(path.parent for path in named)
    files = {path for path in named if "-" not in path.name.removeprefix(_PREFIX)}
    for folder in folders:
        files.update(folder.glob(f"{_prefix_for(conversation_id)}*.txt"))
    count = 0
    for path in files:
        with suppress(FileNotFoundError, NotADirectoryError):
            if path.lstat().st_uid == os.getuid():
                path.unlink()
                count += 1
    return count


def _prefix_for(conversation_id: str) -> str:
    return _PREFIX + re.sub(r"\W", "_", conversation_id) + "-"


def _size_of(path: str) -> int:
    try:
        return Path(path).stat().st_size if path else 0
    except OSError:
        return 0


def _prune(folder: Path) -> None:
    files = []
    for path in folder.glob(f"{_PREFIX}*.txt"):
        with suppress(OSError):
            if (status := path.lstat()).st_uid == os.getuid():
                files.append((status.st_mtime, status.st_size, path))
    total = 0
    for modified, size, path in sorted(files, reverse=True):
        total += size
        if total > _KEPT_BYTES or modified < time.time() - _KEPT_SECONDS:
            with suppress(OSError):
                path.unlink()
