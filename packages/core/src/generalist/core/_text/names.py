"""File names that look the same to a reader, and are different to the file system."""

import os
import unicodedata
from itertools import islice
from pathlib import Path

from generalist.core._lazy import lazy_regex

_INVISIBLE = lazy_regex(r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u02bc\u2018\u2019\u201a\u201b\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)
_MOST_LOOK_ALIKES = 10


def fold_look_alikes(text: str) -> str:
    """A form that texts share if they differ only in ways that are easy to overlook.

    Those are case, the kind of space, quote or dash, how accents are composed, and invisible marks.
    """
    if text.isascii():
        return text.lower()
    composed = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return composed.translate(_PUNCTUATION).casefold()


def look_alike_paths(path: Path, most_names: int | None = None) -> list[Path]:
    """The existing paths that look like the absolute `path`, which may differ in any of its parts.

    A part that exists as it is spelled is kept. Only `most_names` of each folder are compared.
    """
    found = [Path(path.anchor)]
    for name in path.parts[1:]:
        found = [child for folder in found for child in _named_like(folder, name, most_names)]
        del found[_MOST_LOOK_ALIKES:]
    return found


def _named_like(folder: Path, name: str, most_names: int | None) -> list[Path]:
    if os.path.lexists(folder / name):
        return [folder / name]
    folded = fold_look_alikes(name)
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, most_names)]
    except (OSError, ValueError):
        return []
    return sorted(folder / other for other in names if fold_look_alikes(other) == folded)
