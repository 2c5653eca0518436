"""The contents of files, each stored once, compressed, under the hash that Git would give it."""

import hashlib
import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator

from generalist.tools._builtin.checkpoints.database import Database

_PART_BYTES = 1 << 20


class CopyDamaged(OSError):
    """The store no longer has the content that a hash stands for."""


class Copies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_file(self, path: str, status: os.stat_result) -> str | None:
        """Store a file or a link. `None` means that it cannot be read, or is being written."""
        try:
            if stat.S_ISLNK(status.st_mode):
                return self.of_bytes(os.readlink(os.fsencode(path)))  # noqa: PTH115 (exact bytes)
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if status.st_size < _PART_BYTES:
                    return self.of_bytes(os.read(descriptor, _PART_BYTES))
                return self._store(status.st_size, lambda: _parts_of(descriptor, status.st_size))
            finally:
                os.close(descriptor)
        except OSError:
            return None

    def of_bytes(self, data: bytes) -> str | None:
        return self._store(len(data), lambda: [data])

    def parts(self, copy: str, size: int) -> Iterator[bytes]:
        """The content. It is checked as it goes, so use none of it until it has ended."""
        digest = _digest(size)
        for (number,) in self._database.rows(
            "SELECT part FROM copies WHERE hash = ? ORDER BY part", copy
        ):
            query = "SELECT data FROM copies WHERE hash = ? AND part = ?"
            for (data,) in self._database.rows(query, copy, number):
                try:
                    part = zlib.decompress(data)
                except zlib.error:
                    break
                digest.update(part)
                yield part
        if digest.hexdigest() != copy:
            raise CopyDamaged("its stored copy is damaged")

    def drop_unused(self) -> None:
        self._database.rows(
            "DELETE FROM copies WHERE hash NOT IN (SELECT copy FROM ("
            " SELECT copy FROM files"
            " UNION SELECT json_extract(before, '$[5]') FROM changes"
            " UNION SELECT json_extract(after, '$[5]') FROM changes"
            ") WHERE copy IS NOT NULL)"
        )

    def _store(self, size: int, read: Callable[[], Iterable[bytes]]) -> str | None:
        expected = _digest(size)
        for part in read():
            expected.update(part)
        copy = expected.hexdigest()
        if self._database.rows("SELECT 1 FROM copies WHERE hash = ? LIMIT 1", copy):
            return copy
        stored = _digest(size)
        length = 0
        for number, part in enumerate(read()):
            stored.update(part)
            length += len(part)
            data = zlib.compress(part, 1)
            self._database.rows("INSERT INTO copies VALUES (?, ?, ?)", copy, number, data)
        if (stored.hexdigest(), length) == (copy, size):
            return copy
        self._database.rows("DELETE FROM copies WHERE hash = ?", copy)
        return None


def _digest(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def _parts_of(descriptor: int, size: int) -> Iterator[bytes]:
    for start in range(0, size, _PART_BYTES):
        yield os.pread(descriptor, min(_PART_BYTES, size - start), start)
