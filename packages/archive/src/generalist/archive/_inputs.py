"""What the user has typed in a scope, for the Up key and Ctrl+R."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import groupby
from pathlib import Path

from generalist.archive import _disk
from generalist.archive._format import json_line
from generalist.core import StorageError
from generalist.host.locks import locked

_HEADER = {"format": "generalist-inputs", "version": 1}
_KEPT_LINES = 1000
_KEPT_BYTES = 1_000_000
_LONGEST = 100_000


class InputHistory:
    """The scope's `inputs.log`, which every process in the scope shares.

    Every method blocks. The file is changed in place under a lock, rather than replaced, so that
    forgetting works on a full disk. A line that cannot be read, such as a torn one, is skipped.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / "inputs.log"

    def read(self) -> list[str]:
        if not self.path.exists():
            return []
        with self._locked() as file:
            texts = (text for text, _ in self._records(file))
            return [text for text, _ in groupby(texts)][-_KEPT_LINES:]

    def add(self, text: str, conversation_id: str) -> None:
        if not text.strip() or len(text) > _LONGEST:
            return
        _disk.make_folder(self.path.parent)
        with self._locked() as file:
            self._check_version(file)
            size = file.seek(0, 2)
            if not 0 < size < 2 * _KEPT_BYTES:
                _rewrite(file, [*self._records(file), (text, conversation_id)])
                return
            file.seek(size - 1)
            after_torn_line = b"" if file.read(1) == b"\n" else b"\n"
            file.write(after_torn_line + _line(text, conversation_id))

    def forget(self, conversation_id: str) -> None:
        if self.path.exists():
            with self._locked() as file:
                _rewrite(file, [each for each in self._records(file) if each[1] != conversation_id])
                _disk.sync(file.fileno())

    @contextmanager
    def _locked(self) -> Iterator[FileIO]:
        with locked(self.path) as descriptor, FileIO(descriptor, "r+", closefd=False) as file:
            yield file

    def _records(self, file: FileIO) -> list[tuple[str, str]]:
        self._check_version(file)
        file.seek(0)
        records = []
        for line in file.readall().split(b"\n"):
            match _load(line):
                case {"text": str(text), "conversation": str(conversation_id)}:
                    records.append((text, conversation_id))
        return records

    def _check_version(self, file: FileIO) -> None:
        file.seek(0)
        match _load(file.read(256).partition(b"\n")[0]):
            case {"version": version} if version != _HEADER["version"]:
                raise StorageError(
                    f"{self.path} is from a newer version of generalist, so the history of what "
                    "was typed is left untouched. Upgrade, or delete that file."
                )


def _load(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _line(text: str, conversation_id: str) -> bytes:
    return json_line({"conversation": conversation_id, "text": text})


def _rewrite(file: FileIO, records: list[tuple[str, str]]) -> None:
    lines: list[bytes] = []
    room = _KEPT_BYTES
    for record in reversed(records[-_KEPT_LINES:]):
        line = _line(*record)
        room -= len(line)
        if room < 0:
            break
        lines.append(line)
    file.seek(0)
    file.write(json_line(_HEADER) + b"".join(reversed(lines)))
    file.truncate()
