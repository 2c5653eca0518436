"""Changing a setting in the text of `config.toml`, keeping its comments and its spelling."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from generalist.cli._setup.config_file import not_toml, plain
from generalist.core import ConfigError

Changes: TypeAlias = Mapping[tuple[str, ...], object]
"""New values by their path, such as `("agent", "model")`. `None` removes one."""
_Table: TypeAlias = MutableMapping[str, Any]


def changed(text: str, changes: Changes, path: Path) -> str:
    try:
        document = tomlkit.parse(text)
    except (TOMLKitError, RecursionError) as error:
        raise ConfigError(not_toml(text, path, error)) from None
    for names, value in changes.items():
        found = list(_find(document, names))
        for table, key in found[value is not None :]:  # one spelling is all that may stay
            del table[key]
        if found and value is not None:
            table, key = found[0]
            table[key] = _item(value)
        elif value is not None:
            _table_for(document, names[:-1], path)[names[-1]] = _item(value)
    return tomlkit.dumps(document)


def _item(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _item(each) for key, each in value.items()})
    return table


def _find(table: _Table, names: Sequence[str]) -> Iterator[tuple[_Table, str]]:
    for key in list(table):
        if plain(key) == plain(".".join(names)):
            yield table, key
        elif isinstance(table[key], dict):
            parts = plain(key).split(".")  # as in ["tools.browser"]
            if parts == [plain(name) for name in names[: len(parts)]]:
                yield from _find(table[key], names[len(parts) :])


def _table_for(table: _Table, names: Sequence[str], path: Path) -> _Table:
    for depth, name in enumerate(names, 1):
        key = next((key for key in table if plain(key) == plain(name)), name)
        if key not in table:
            is_inline = isinstance(table, InlineTable)
            table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(depth < len(names))
        table = table[key]
        if not isinstance(table, dict):
            section = ".".join(names[:depth])
            raise ConfigError(f"{path}: {key} must be a section, as in [{section}].")
    return table
