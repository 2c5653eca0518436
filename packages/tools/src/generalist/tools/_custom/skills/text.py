"""Reading the files of skills, playbooks and postures, however their editor saved them."""

import difflib
import os
import re
import stat
import unicodedata
from collections.abc import Collection
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import decode, one_line

_MOST_BYTES = 1024 * 1024
_LONGEST_NAME = 64


def read_text(path: Path) -> str:
    """The text, with LF line ends. Raises `ConfigError`."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError(f"{path} is not an ordinary file. Replace it with one.")
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Fix it, or remove it.") from None
    if len(data) > _MOST_BYTES:
        raise ConfigError(f"{path} is over the limit of 1 MiB. Shorten it.")
    text = decode(data)
    if text is None:
        raise ConfigError(f"{path} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def real(path: Path | str) -> Path:
    """Unlike `resolve`, this does not raise at a loop of links."""
    return Path(os.path.realpath(path))


def entries(folder: Path) -> list[Path]:
    """What is in a folder, in order, less hidden things. Nothing, if it cannot be listed."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []


def named_in(folder: Path, name: str) -> Path | None:
    """The entry of this name, in any letter case."""
    return next((path for path in entries(folder) if path.name.lower() == name.lower()), None)


def slug(name: str) -> str:
    """A name as one lower-case word, which is safe in a command and as a folder's name."""
    plain = unicodedata.normalize("NFKC", name[: _LONGEST_NAME * 4]).lower()
    return re.sub(r"[^\w.-]+", "-", plain).strip("-.")[:_LONGEST_NAME].rstrip("-.")


def no_such(kind: str, name: str, known: Collection[str], otherwise: str) -> str:
    """What to say of a name that is not `known`."""
    near = difflib.get_close_matches(slug(name), known, 1)
    hint = f"Did you mean {near[0]}?" if near else otherwise
    return f"There is no {kind} {one_line(name, _LONGEST_NAME)}. {hint}"
