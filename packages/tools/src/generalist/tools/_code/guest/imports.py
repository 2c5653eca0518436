"""Adjusting a module as it is imported, so that scripts that never import it pay nothing."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class AfterImport:
    """Gives each named module to its hook: at once if it is loaded, or else when it is."""

    def __init__(self, hooks: Mapping[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks
        sys.meta_path.insert(0, self)
        for name in hooks.keys() & sys.modules.keys():
            self._adjust(name, sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self._hooks else None
        if not (spec and isinstance(loader := spec.loader, SourceFileLoader)):
            return None
        execute = loader.exec_module

        def execute_and_adjust(module: ModuleType) -> None:
            execute(module)
            self._adjust(name, module)

        vars(loader)["exec_module"] = execute_and_adjust
        return spec

    def _adjust(self, name: str, module: ModuleType) -> None:
        with suppress(AttributeError):  # It is the project's own module of the same name.
            self._hooks[name](module)
