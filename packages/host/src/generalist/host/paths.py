"""Using paths that a script or a cloned repository may have tampered with."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path

MOST_LINKS = 40


def real(path: Path | str) -> Path:
    """The path with its links followed. Unlike `Path.resolve`, it does not raise at a loop."""
    return Path(os.path.realpath(path))


def spelled_as_stored(path: Path) -> Path:
    """A real path with the case and accents that its folders have on the disk.

    A Mac's disk takes `~/Code` and `~/code` for one folder, and `real` leaves either as it is.
    """
    result = Path(path.anchor)
    for name in path.parts[1:]:
        result /= _stored_name(result, name)
    return result


def _stored_name(folder: Path, name: str) -> str:
    # Listing a folder can be slow, and is needless if the disk tells spellings apart.
    if name.isascii() and not os.path.lexists(folder / name.swapcase()):
        return name
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208
        if name not in names and os.path.lexists(folder / name):
            return next((other for other in names if _folded(other) == _folded(name)), name)
    return name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Each link that is followed on the way to an absolute path, by its own real path."""
    for _ in range(MOST_LINKS):
        # Text is much quicker than `Path.parents`, and this comes before each sandboxed command.
        steps = accumulate(path.parts, os.path.join)
        first_link = next(filter(os.path.islink, steps), None)
        if not first_link:
            return
        step = Path(first_link)
        yield real(step.parent) / step.name
        try:
            path = step.parent / step.readlink() / path.relative_to(step)
        except OSError:
            return


@contextmanager
def opened(path: Path, within: int | None = None) -> Iterator[int]:
    """A descriptor for `path`. Raises `OSError` if a link is on the way to it.

    A relative path starts at the open folder `within`.
    """
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW
    descriptor = os.open(path.anchor or ".", flags, dir_fd=within)
    try:
        for part in path.relative_to(path.anchor).parts:
            above = descriptor
            descriptor = os.open(part, flags, dir_fd=above)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)
