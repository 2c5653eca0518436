"""The packs that are installed: versioned folders of skills and postures."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.tools._custom.instruction_files import list_folder, named_in, read_text

_FORMAT = 1


class InstalledPack(NamedTuple):
    """A pack, as its `pack.json` describes it."""

    name: str
    version: str
    source: str
    folder: Path
    """The folder of its current version."""


def packs_folder(profile: Path) -> Path:
    return profile / "integrations"


def installed_packs(
    profile: Path, warn: Callable[[str], None] = lambda _: None
) -> list[InstalledPack]:
    """The profile's packs. One that cannot be read is left out, and `warn` is told why."""
    packs = []
    for folder in list_folder(packs_folder(profile)):
        try:
            if record := named_in(folder, "pack.json"):
                packs.append(_read(record))
        except ConfigError as error:
            warn(str(error))
    return packs


def _read(record: Path) -> InstalledPack:
    try:
        document = json.loads(read_text(record))
    except (ValueError, RecursionError):
        document = None
    match document:
        case {"format": int(number)} if number > _FORMAT:
            raise ConfigError(f"{record} was written by a newer generalist. Upgrade to use it.")
        case {"format": 1, "source": str(source), "version": str(version)}:
            for folder in list_folder(record.parent):
                if folder.name == version:
                    return InstalledPack(record.parent.name, version, source, folder)
    raise ConfigError(f"{record} names no version that is there. Install the pack again.")
