"""Dated copies of folders. None is ever deleted for the user."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from generalist.tools._custom.skill_library.placing import staging


class Backups:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, originals: Mapping[str, Path], occasion: str) -> Path:
        """Copy these under their names. The backup's id is the name of the folder returned."""
        with staging(self.folder) as stage:
            (stage / "new").mkdir()
            for name, original in originals.items():
                copy(original, stage / "new" / name)
            now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            count = len(list(self.folder.glob(f"{now}-*")))
            return (stage / "new").rename(self.folder / f"{now}-{count + 1:03}-{occasion}")

    def listing(self) -> dict[str, dict[str, Path]]:
        """For each id, the newest first, what it holds."""
        backups = sorted(filter(Path.is_dir, self.folder.glob("[0-9]*")), reverse=True)
        return {each.name: {p.name: p for p in sorted(each.glob("[!.]*"))} for each in backups}


def copy(original: Path, target: Path) -> None:
    """Links inside it stay links."""
    if original.is_dir():
        shutil.copytree(original, target, symlinks=True)
    else:
        shutil.copy2(original, target, follow_symlinks=False)
