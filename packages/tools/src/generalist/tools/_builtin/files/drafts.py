"""The temporary files that new content is written to, and clearing away those that a kill left."""

import fcntl
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"\.generalist-[0-9a-f]{16}\.tmp")
_NOT_ENTERED = {".git", "node_modules", "site-packages", "__pycache__"}
_MOST_SECONDS = 1


@contextmanager
def draft_beside(path: Path, mode: int) -> Iterator[tuple[Path, int]]:
    """A new file and its descriptor. A lock shows that it is in use, and ends with our process."""
    while True:
        draft = path.with_name(f".generalist-{os.urandom(8).hex()}.tmp")
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Another session may have cleared it away in the moment before it was locked.
            if draft.exists():
                yield draft, descriptor
                return
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)


def remove_abandoned_drafts(project: Path) -> None:
    """Look for a second at most, in shallow folders first. No link is followed."""
    deadline = time.monotonic() + _MOST_SECONDS
    # On macOS, looking into the folders of a home directory sets off privacy prompts.
    is_home = Path(os.path.realpath(Path("~").expanduser())).is_relative_to(project)
    folders = deque([str(project)])
    while folders and time.monotonic() < deadline:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if _NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    _remove_if_abandoned(Path(entry))
                elif entry.is_dir(follow_symlinks=False) and not (
                    is_home or entry.name in _NOT_ENTERED
                ):
                    folders.append(entry.path)


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError):
        descriptor = os.open(draft, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
        finally:
            os.close(descriptor)
