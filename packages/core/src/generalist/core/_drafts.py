"""Folders in which files are prepared, and which do not outlive a kill for long."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = ".draft-generalist-"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, removed after use. Those that were abandoned there go first."""
    remove_abandoned_drafts(parent)
    with ExitStack() as held:
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            # Until it is locked, another process can take it for abandoned and remove it.
            with suppress(FileNotFoundError):
                descriptor = held.enter_context(_opened(folder))
                with suppress(OSError):  # Some network file systems cannot lock a folder.
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            if folder.exists():
                break
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned_drafts(parent: Path, pattern: str = f"{_PREFIX}*") -> None:
    """Remove the draft folders in `parent` that no running process is using."""
    with suppress(OSError):
        for folder in parent.glob(pattern):
            with suppress(OSError), _opened(folder) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
