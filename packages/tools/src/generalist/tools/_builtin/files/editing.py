"""The work of `edit_file`: replacing exact text, and keeping every byte around it.

A model quotes text as it saw it, with LF line ends and U+FFFD for stray bytes. So matches are found
in the text "as seen", and their positions are then mapped back to the real text.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from generalist.core import ToolError
from generalist.tools._builtin.files.mistakes import damage_warnings, name_lines, nearest_match
from generalist.tools._builtin.files.text import (
    TextFile,
    as_seen,
    shared_length,
    split_mark,
    usual_end,
    without_mark,
)
from generalist.tools._builtin.files.writing import encode, save

_MOST_LINES_NAMED = 11


def edit(
    file: TextFile, old: str, new: str, remarks: list[str], *, everywhere: bool
) -> tuple[str, bytes]:
    """Replace `old` in a file. Returns where, and the new content."""
    if not without_mark(old):
        raise ToolError("old is empty. Give the text to replace, or use write_file.")
    if old == new:
        raise ToolError("old and new are the same, so there is nothing to change.")
    mark, text = split_mark(file.text())
    if mark and old.startswith(mark):
        old = without_mark(old)
        new = without_mark(new)
    # A file whose lines end in CR is edited as if they were LF, unless the edit is about those.
    as_if_lf = file.has_cr_ends and _with_lf(old) != _with_lf(new)
    if as_if_lf:
        text = _with_lf(text)
        old = _with_lf(old)
        new = _with_lf(new)
    # An edit that is about carriage returns, or stray bytes, has to see them.
    if as_seen(old) == as_seen(new) or old.endswith("\r"):
        searched = text
        starts = _find(searched, old, everywhere)
        edited = text.replace(old, new)
    else:
        searched = as_seen(text)
        starts = _find(searched, as_seen(old), everywhere)
        edited = _substitute(text, starts, as_seen(old), new)
    data = encode(file, mark + (edited.replace("\n", "\r") if as_if_lf else edited))
    path = Path(file.path)
    save(path, data)
    remarks += damage_warnings(path.name, text, edited)
    count = "1 match" if len(starts) == 1 else f"{len(starts):,} matches"
    return f"replaced {count}, at {_lines_of(searched, starts)}.", data


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _find(text: str, old: str, everywhere: bool) -> list[int]:
    if old not in text:
        nearest = nearest_match(text.split("\n"), old.removesuffix("\n").split("\n"))
        raise ToolError(f"old is not in the file, so nothing was changed. {nearest}")
    if everywhere:
        return list(_occurrences(text, old, step=len(old)))
    starts = list(islice(_occurrences(text, old, step=1), _MOST_LINES_NAMED))
    if len(starts) > 1:
        raise ToolError(
            f"old is in the file more than once, at {_lines_of(text, starts)}. "
            "Add surrounding text to single one out, or pass all=True."
        )
    return starts


def _occurrences(text: str, old: str, step: int) -> Iterator[int]:
    start = text.find(old)
    while start >= 0:
        yield start
        start = text.find(old, start + step)


def _lines_of(text: str, starts: list[int]) -> str:
    numbers = [1]
    for previous, start in pairwise([0, *starts[:_MOST_LINES_NAMED]]):
        numbers.append(numbers[-1] + text.count("\n", previous, start))
    return name_lines(numbers[1:])


def _substitute(text: str, starts: list[int], old: str, new: str) -> str:
    """Put `new` at each of `starts`, which are positions in the text as seen."""
    default_end = usual_end(text)
    if default_end:
        new = new.replace("\r\n", "\n")
    # What `old` and `new` share at either end is only context, and keeps the file's own bytes.
    seen = as_seen(new) if default_end else new
    head = shared_length(old, seen)
    tail = shared_length(old[head:][::-1], seen[head:][::-1])
    new = new[head : len(new) - tail]
    # Where each CRLF is in the text as seen, in which it takes one character and not two.
    crlfs = [match.start() - n for n, match in enumerate(re.finditer("\r\n", text))]

    def real(position: int) -> int:
        return position + bisect_left(crlfs, position)

    pieces = []
    done = 0
    for start in starts:
        end = usual_end(text[real(start) : real(start + len(old))]) or default_end or "\n"
        pieces += [text[done : real(start + head)], new.replace("\n", end)]
        done = real(start + len(old) - tail)
    return "".join([*pieces, text[done:]])
