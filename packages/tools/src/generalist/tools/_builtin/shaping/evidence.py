"""The originals of shaped results, each in a private file that is named for its content."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from generalist.core import ToolError
from generalist.core._internal import draft_folder, remove_abandoned_drafts
from generalist.host.ledger import make_private_folder

_KEY_LENGTH = 12
# A small file takes a whole block, and counting that also bounds the number of files.
_BLOCK = 4096


def key_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_KEY_LENGTH]


class Evidence:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes

    def keep(self, data: bytes, conversation_id: str) -> None:
        """Store it under `key_of(data)`, or raise `OSError`. It does not wait for the disk.

        Each conversation has its own copy, which is deleted with it.
        """
        make_private_folder(self._folder)
        name = f"{key_of(data)}.{conversation_id}" if conversation_id else key_of(data)
        with draft_folder(self._folder) as scratch:
            draft = scratch / "evidence"
            draft.touch(0o600)
            draft.write_bytes(data)
            draft.replace(self._folder / name)

    def forget(self, conversation_id: str, keys: Iterable[str]) -> int:
        """Delete a conversation's originals, and those of its `keys` that bear no id."""
        files = {*self._folder.glob(f"*.{conversation_id}"), *(self._folder / key for key in keys)}
        count = 0
        for path in files:
            with suppress(FileNotFoundError):
                path.unlink()
                count += 1
        return count

    def recall(self, key: str) -> str:
        if re.fullmatch(f"[0-9a-f]{{{_KEY_LENGTH}}}", key):
            for path in self._folder.glob(f"{key}*"):
                with suppress(FileNotFoundError):
                    if key_of(data := path.read_bytes()) == key:
                        return data.decode(errors="surrogatepass")
        raise ToolError(
            f"Nothing is stored under {key[:40]!r}. Check the key in the result's last line. "
            "Old originals make way for new ones, so you may have to run the call again."
        )

    def prune(self) -> None:
        """Remove the oldest, until the rest fit."""
        remove_abandoned_drafts(self._folder)
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, max(status.st_size, _BLOCK), path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._most_bytes:
                with suppress(OSError):
                    path.unlink()
