"""Dotted names such as `tools.browser.timeout`, and values as they are typed for them."""

import difflib
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from generalist.cli._config.file import (
    NAMED,
    SECTIONS,
    checked,
    not_a_setting,
    plain,
    settings_class_of,
)
from generalist.core import ConfigError
from generalist.core._internal import one_line


class SettingName(NamedTuple):
    """A setting that exists, in the spelling that is written to the file."""

    section: str
    key: str
    inner: tuple[str, ...] = ()
    """The way into a setting that is itself a table, such as `headers`."""

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.section.split("."), self.key, *self.inner)

    def __str__(self) -> str:
        return ".".join(self.path)


def read_name(dotted: str) -> SettingName:
    """Raises `ConfigError`, with the nearest match."""
    parts = dotted.strip().split(".")
    words = [plain(part) for part in parts]
    if words[0] in NAMED and words[1:]:
        words[1] = parts[1].strip().lower()
    for size in (2, 1):  # A section's name has two words or one.
        section = ".".join(words[:size])
        rest = words[size:]
        model = settings_class_of(section)
        if model and all(words) and rest and rest[0] in model.declared:
            return SettingName(section, rest[0], tuple(parts[size + 1 :]))
    raise ConfigError(f"{one_line(dotted, 80)} is not a setting. {_nearest(words)}")


def read_value(name: SettingName, text: str) -> object:
    """What to write: `text` as a TOML value if the setting takes that, and else as it is."""
    if name.inner:  # The loader will check it, with the rest of its table.
        return text if name.key == "headers" else next(_readings(text))
    refusals = []
    for reading in _readings(text):
        try:
            value = checked(name.section, name.key, reading, str(name))
        except ConfigError as error:
            refusals.append(error)
            if isinstance(reading, list | dict):
                break
        else:
            # For a word, write what it was taken as, such as "yolo" for "YOLO".
            is_word = isinstance(reading, str) and isinstance(value, str | int | float | tuple)
            return value if is_word else reading
    raise refusals[0]


def _readings(text: str) -> Iterator[object]:
    """What the text may mean: a TOML value if it is one, and then the text itself."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        if "#" not in text or text.startswith(("[", "{", '"', "'")):
            yield tomllib.loads(f"value = {text}")["value"]
    if text.startswith("[") and text.endswith("]"):
        raise ConfigError("""Quote each item of a list, and the whole, as in '["a", "b"]'.""")
    yield text


def _nearest(words: list[str]) -> str:
    if remedy := not_a_setting(words[0], words[-1]):
        return remedy
    own = words[1] if words[0] in NAMED and words[2:] else "NAME"
    models = SECTIONS | {f"{kind}.{own}": model for kind, model in NAMED.items()}
    known = [f"{section}.{key}" for section, model in models.items() for key in model.declared]
    typed = ".".join(words)[:200]
    if inside := [name for name in known if name.startswith(f"{typed}.")]:
        return f"It is a section, with settings such as {inside[0]}."
    near = difflib.get_close_matches(typed, known, 1, 0.85)
    near += [name for name in known if name.endswith(f".{words[-1]}")]
    near += difflib.get_close_matches(typed, known, 1, 0.55)
    return f"Did you mean {near[0]}?" if near else "`generalist config show` lists them all."
