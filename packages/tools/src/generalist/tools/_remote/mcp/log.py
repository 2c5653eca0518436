"""Where a server's own output goes, in place of the screen."""

import codecs
import os
import threading
from contextlib import suppress
from pathlib import Path

from generalist.core import Redactor

_MOST_BYTES = 1 << 20
_TAIL = 2_000


class Log:
    """A private file that starts again when it is full. Failing to write never stops a server."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        self.tail = ""
        """The last of what this connection wrote."""
        self._secrets = redactor.secrets

    def follow(self, pipe: int) -> threading.Thread:
        """Copy from a pipe until it ends, and then close it."""
        thread = threading.Thread(target=self._copy, args=(pipe,), daemon=True)
        thread.start()
        return thread

    def _copy(self, pipe: int) -> None:
        redactor = Redactor(self._secrets)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with open(pipe, "rb", buffering=0) as source:
            while chunk := source.read(1 << 16):
                self._write(redactor.feed(decoder.decode(chunk)))
        self._write(redactor.flush())

    def _write(self, text: str) -> None:
        self.tail = (self.tail + text)[-_TAIL:]
        if data := text.encode():
            with suppress(OSError):
                self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.parent.mkdir(mode=0o700, exist_ok=True)
                with open(self.path, "ab", opener=_private) as file:
                    if file.tell() + len(data) > _MOST_BYTES:
                        file.truncate(0)
                    file.write(data)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
