"""Extensions that installed Python packages offer."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from generalist.core import Extension
from generalist.tools._custom.hooks.foreign import Broken, contained
from generalist.tools._custom.plugins.guarded import Guarded
from generalist.tools._custom.plugins.settings import PluginSettings
from generalist.tools._surroundings import Surroundings

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "generalist.extensions"


def installed_extensions(
    surroundings: Surroundings, settings: PluginSettings, warn: Callable[[str], None]
) -> list[Extension]:
    """One for each entry point in the group `generalist.extensions`, in name order.

    An entry point names an `Extension` class, or a function that makes one, which takes the
    `surroundings` or nothing. What goes wrong in one is told to `warn`, or once a session has
    started to its host, and is never raised.
    """
    extensions: list[Extension] = []
    for entry in entry_points(warn):
        if settings.disables(entry.name):
            continue
        try:
            extensions.append(Guarded(entry.name, load(entry, surroundings), warn))
        except Broken as error:
            warn(
                f"The extension {entry.name} was skipped, because it did not load: {error}. "
                "Repair or uninstall its package, or add it to [plugins] disabled."
            )
    return extensions


def load(entry: "EntryPoint", surroundings: Surroundings) -> Extension:
    with contained():
        make = entry.load()
        extension = make(surroundings) if inspect.signature(make).parameters else make()
    if not isinstance(extension, Extension):
        raise Broken(f"{entry.value} made a {type(extension).__name__}, and not an Extension")
    return extension


def entry_points(warn: Callable[[str], None]) -> list["EntryPoint"]:
    """Of two with one name, that which is first on the path."""
    found: dict[str, EntryPoint] = {}
    for folder in _offering_metadata():
        from importlib.metadata import Distribution

        try:
            for entry in Distribution.at(folder).entry_points.select(group=_GROUP):
                found.setdefault(entry.name, entry)
        except (OSError, TypeError, ValueError) as error:
            warn(f"The entry points in {folder} cannot be read ({error}). Reinstall that package.")
    return [found[name] for name in sorted(found)]


def _offering_metadata() -> Iterator[str]:
    """Every start pays for this. importlib.metadata, or even pathlib, would cost far more."""
    for root in dict.fromkeys(filter(None, sys.path)):
        with suppress(OSError):
            for name in sorted(os.listdir(root)):  # noqa: PTH208
                if name.endswith((".dist-info", ".egg-info")) and _offers(f"{root}/{name}"):
                    yield f"{root}/{name}"


def _offers(folder: str) -> bool:
    with suppress(OSError), open(f"{folder}/entry_points.txt", "rb") as file:  # noqa: PTH123
        return _GROUP.encode() in file.read()
    return False
