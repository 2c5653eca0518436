"""Exports and regular expressions that are made ready when they are first used, not at start-up."""

import importlib
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import AnyStr, Generic, cast

# To parse the modules with `ast` would add 6 ms to a start.
_INDENTED_IMPORT = r"\n    from ([\w.]+) import (\([^)]*\)|[\w, ]+)"


def lazy_exports(module_name: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module that only hands on the names of others.

        if TYPE_CHECKING:
            from generalist.core._loop.agent import Agent
        else:
            __getattr__, __dir__ = lazy_exports(__name__)

    The imports under the `if` are the one list of where each name comes from. Type checkers read
    them as usual, and `__getattr__` reads them from the module's source.
    """
    module = sys.modules[module_name]

    def get(name: str) -> object:
        if name not in module.__all__:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        origin = importlib.import_module(_origins(module_name)[name])
        value = getattr(origin, name)
        setattr(module, name, value)
        return value

    def names() -> list[str]:
        return sorted({*vars(module), *module.__all__})

    return get, names


@cache
def _origins(module_name: str) -> dict[str, str]:
    """For each name that the module imports under an `if`, the module that it comes from."""
    module = sys.modules[module_name]
    source = module.__loader__.get_source(module_name)  # type: ignore[union-attr]
    return {
        name: origin
        for origin, names in re.findall(_INDENTED_IMPORT, source)
        for name in re.findall(r"\w+", names)
    }


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, for a module's constants. Most of them are not used in most runs.

    Call the result's own methods, as in `_WORD.findall(text)`. The functions of `re` refuse it.
    """
    return cast(re.Pattern[AnyStr], _LazyRegex(pattern, flags))


class _LazyRegex(Generic[AnyStr]):
    def __init__(self, pattern: AnyStr, flags: int) -> None:
        self.pattern: AnyStr = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)  # From now on it is as quick as a compiled pattern's.
        return value
