"""JSON in fewer characters, with every value kept."""

import json
import re
from collections.abc import Callable
from typing import Any

_START = re.compile(r"^[\[{](?=\s{0,200}[\[{\"])", re.MULTILINE)
_BARE = re.compile(r"(?!(?:true|false|null|NaN|Infinity)$)[^\W\d][\w./@ -]*(?<! )")
# A failed attempt can cost as much as the whole text.
_MOST_FAILURES = 10
_LEAST_ROWS = 3


class _Number(str):
    """A number as it was written, since a float would round it."""


def tabulate(text: str) -> str:
    """Write each array of like objects as its keys, once, and then a row for each object."""
    return _rewritten(text, _with_tables)


def compact(text: str) -> str:
    return _rewritten(text, _dump)


def _rewritten(text: str, write: Callable[[Any], str | None]) -> str:
    """Rewrite each JSON value that has its lines to itself, and leave what is around it."""
    decoder = json.JSONDecoder(parse_float=_Number, parse_int=_Number, object_pairs_hook=_object)
    pieces = []
    done = 0
    position = 0
    failures = 0
    while failures < _MOST_FAILURES and (found := _START.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, found.start())
        except ValueError:
            failures = failures + 1
            position = found.end()
            continue
        if text[position : position + 1] in "\r\n" and (written := write(value)):
            pieces += [text[done : found.start()], written]
            done = position
    return "".join([*pieces, text[done:]])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("A repeated key would be lost.")
    return unique


def _with_tables(value: Any) -> str | None:
    if not isinstance(value, dict):
        return _table(value)
    tables = {key: _table(item) for key, item in value.items()}
    if not any(tables.values()):
        return None
    return "\n".join(f"{_dump(key)}: {tables[key] or _dump(item)}" for key, item in value.items())


def _table(rows: Any) -> str | None:
    if not isinstance(rows, list) or len(rows) < _LEAST_ROWS:
        return None
    if not all(isinstance(row, dict) and row for row in rows):
        return None
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if len(keys) * len(rows) > 2 * sum(map(len, rows)):
        return None
    lines = (",".join(_cell(row[key]) if key in row else "" for key in keys) for row in rows)
    return "\n".join([f"{len(rows)} objects as rows of {','.join(map(_cell, keys))}:", *lines])


def _cell(value: Any) -> str:
    return value if type(value) is str and _BARE.fullmatch(value) else _dump(value)


def _dump(value: Any) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, list):
        return f"[{','.join(map(_dump, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
