"""Finding the stores that nobody will open again, such as those of projects that are gone."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from generalist.tools._builtin.checkpoints.records import KEPT_DAYS

_MARKER = "project"
_DAY = 24 * 60 * 60
# The agent may have deleted the project by mistake, or its disk may be unplugged.
_DAYS_AFTER_PROJECT_IS_GONE = 7


def mark_as_used(folder: Path, project: Path) -> None:
    (folder / _MARKER).write_bytes(os.fsencode(project))


def expired(stores: Path) -> Iterator[Path]:
    """The folders, under that of all stores, that are past their time."""
    for marker in stores.glob(f"*/v2/{_MARKER}"):
        with suppress(OSError):
            days = _DAYS_AFTER_PROJECT_IS_GONE if _is_gone(marker) else KEPT_DAYS
            if _is_older(marker, days):
                yield marker.parent
    for snapshots in stores.glob("*/v1/refs/snapshots"):
        with suppress(OSError):
            if all(_is_older(path, KEPT_DAYS) for path in (snapshots, *snapshots.iterdir())):
                yield snapshots.parent.parent


def of_gone_projects(stores: Path) -> list[Path]:
    return [marker.parent for marker in stores.glob(f"*/v2/{_MARKER}") if _is_gone(marker)]


def _is_gone(marker: Path) -> bool:
    return not os.path.isdir(marker.read_bytes() or b"/")  # noqa: PTH112 (`Path` may raise)


def _is_older(path: Path, days: int) -> bool:
    return time.time() - path.stat().st_mtime > days * _DAY
