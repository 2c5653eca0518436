"""Importing the project's own modules."""

import importlib
import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .overlay import overlay_name


class Project:
    """Puts the project on the import path, and notices edits to what was imported from it."""

    def __init__(self, cwd: str, overlays: str | None, *, own_python: bool) -> None:
        extra = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        self._folders = [cwd, *(str(Path(cwd, entry)) for entry in extra)]
        # After the standard library, where a json.py does no harm, but before our own packages.
        site = sysconfig.get_path("purelib")
        index = sys.path.index(site) if site in sys.path else len(sys.path)
        # What the model installs outranks our own packages, but never the project's.
        overlay = [str(Path(overlays, overlay_name()))] if overlays else []
        packages = [*sys.path[index:], *overlay] if own_python else [*overlay, *sys.path[index:]]
        self._path = [*sys.path[:index], *self._folders, *packages]
        self._installed = (sys.prefix + "/lib", sys.base_prefix + "/lib", *overlay)
        self._imported: dict[str, tuple[str, object]] = {}

    def enter(self) -> None:
        """Call this before each script, and never before the first has been allowed."""
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
            sys.path[:] = self._path
        sys.path += [entry for entry in self._path if entry not in sys.path]
        if any(_stamp(file) != stamp for file, stamp in self._imported.values()):
            # All of them, since the others hold names from the one that changed.
            for name in self._imported:
                sys.modules.pop(name, None)
            self._imported.clear()
        importlib.invalidate_caches()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and (file := spec.origin) and self._is_own_source(file):
            self._imported[name] = file, _stamp(file)
        return spec

    def _is_own_source(self, file: str) -> bool:
        inside = any(file.startswith(folder + "/") for folder in self._folders)
        installed = "/site-packages/" in file or file.startswith(self._installed)
        return inside and not installed and file.endswith(".py")


def _stamp(file: str) -> object:
    try:
        status = Path(file).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
