"""The lock that gives a profile one worker, or one gateway."""

import fcntl
import os
from pathlib import Path
from typing import Self


class ProcessLock:
    """It is held until every process that has its descriptor has closed that, or has died."""

    def __init__(self, path: Path, inherited: int | None = None) -> None:
        if inherited is None:
            inherited = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        self.descriptor = inherited
        os.set_inheritable(self.descriptor, False)

    def take(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        os.ftruncate(self.descriptor, 0)
        return True

    def sign(self) -> None:
        os.pwrite(self.descriptor, b"%d" % os.getpid(), 0)

    @property
    def signer(self) -> int | None:
        """The id of the process that holds it, once that has signed."""
        return int(text) if (text := os.pread(self.descriptor, 20, 0)).isdigit() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        os.close(self.descriptor)
