"""A small list in a private JSON file, which threads and processes can change at once."""

import fcntl
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Generic, TypeVar

from generalist.core import ToolError

Row = TypeVar("Row", bound=Any)

_VERSION = 1
_PATIENCE = 10


class Ledger(Generic[Row]):
    """Its rows are dataclasses that check themselves. Every failure is a `ToolError`."""

    def __init__(self, path: Path, row: type[Row], *, most_bytes: int) -> None:
        self._path = path
        self._row = row
        self._most_bytes = most_bytes

    def read(self) -> list[Row]:
        """It takes no lock, because the file is only ever replaced whole."""
        try:
            status = self._path.stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > self._most_bytes:
                raise ValueError(f"it is not a file of at most {self._most_bytes:,} bytes")
            return self._rows(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise ToolError(f"{self._path} cannot be read: {error.strerror}.") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise ToolError(
                f"{self._path} is damaged ({error}), and was left as it is. "
                "Repair it, or move it away to start afresh."
            ) from error

    def change(self, edit: Callable[[list[Row]], list[Row]]) -> list[Row]:
        """Store and return what `edit` makes of the rows. If it raises, nothing changes."""
        try:
            with self._locked():
                rows = edit(self.read())
                self._write(rows)
        except OSError as error:
            raise ToolError(f"{self._path} cannot be saved: {error.strerror}.") from error
        return rows

    def _rows(self, document: object) -> list[Row]:
        match document:
            case {"version": int(version)} if version > _VERSION:
                raise ToolError(
                    f"{self._path} was written by a newer generalist, and was left as it is. "
                    "Upgrade to use it."
                )
            case {"version": 1, "items": list(items)}:
                rows = [self._row(**item) for item in items]
                for field in fields(self._row):
                    if field.type in (str, int) and any(
                        type(getattr(row, field.name)) is not field.type for row in rows
                    ):
                        raise ValueError(f"an item's {field.name} has the wrong type")
                return rows
        raise ValueError("it has no version or no items")

    def _write(self, rows: list[Row]) -> None:
        document = {"version": _VERSION, "items": [asdict(row) for row in rows]}
        data = json.dumps(document, indent=1, ensure_ascii=False).encode(errors="replace")
        if len(data) > self._most_bytes:
            raise ToolError(f"That would pass {self._most_bytes:,} bytes. Remove something first.")
        draft = self._path.with_suffix(".tmp")
        try:
            with open(draft, "wb", opener=_private) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_private_folder(self._path.parent)
        deadline = time.monotonic() + _PATIENCE
        with open(self._path.with_suffix(".lock"), "ab", opener=_private) as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise ToolError(
                            f"Another process has held {self._path} for {_PATIENCE} s. Try again."
                        ) from None
                    time.sleep(0.005)
            yield


def make_private_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this makes the folders above it private too."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
