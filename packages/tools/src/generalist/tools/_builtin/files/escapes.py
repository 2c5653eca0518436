"""Noticing text that a model damaged on its way to a file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

# Tabs and line ends are ordinary text, but a carriage return by itself is not.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)")
_ESCAPES = {"\0": r"\0", "\a": r"\a", "\b": r"\b", "\v": r"\v", "\f": r"\f", "\r": r"\r"}
_MOST_NAMED = 5
# These are the forms of read_file, cat -n, grep, our own errors and other agents' tools.
_LINE_NUMBER = re.compile(r"(?:[^\s:]+?[:-])?? *(\d{1,9})(?:\t|[:|\u2192-] ?|$)")
_NUMBERED_BY_READ_FILE = re.compile(r"^(?=[ \d]{6}\t) +\d+\t", re.MULTILINE)
RAW_STRINGS = (
    "If you meant a backslash, put the text in a raw string, r'''...''', or double the backslash."
)


def has_controls(text: str) -> bool:
    return bool(_CONTROL.search(text))


def added_controls(before: str, after: str) -> str:
    """The escapes of the control characters that `after` has more of, such as `\\b, \\x1b`."""
    added = _count_controls(after) - _count_controls(before)
    names = [_ESCAPES.get(character, f"\\x{ord(character):02x}") for character in added]
    return ", ".join(names[:_MOST_NAMED])


def _count_controls(text: str) -> Counter[str]:
    return Counter(match[0] for match in _CONTROL.finditer(text))


def damage_warnings(name: str, before: str, after: str) -> list[str]:
    """What to tell a model that has changed the file `name` from `before` to `after`."""
    warnings = []
    if has_controls(after) and (controls := added_controls(before, after)):
        old_lines = set(before.split("\n"))
        lines = enumerate(after.split("\n"), 1)
        places = (n for n, line in lines if line not in old_lines and has_controls(f"{line}\n"))
        place = f", first at line {number}" if (number := next(places, None)) else ""
        warnings.append(f"{name} now holds control characters ({controls}){place}. {RAW_STRINGS}")
    if _NUMBERED_BY_READ_FILE.search(after) and not _NUMBERED_BY_READ_FILE.search(before):
        warnings.append(
            f"{name} now has lines that start with a line number and a tab. "
            "If they came from read_file, write the text again without them."
        )
    return warnings


def without_line_numbers(lines: Sequence[str]) -> list[str] | None:
    """The lines less their numbers, if each starts with one and they count upwards."""
    matches = [match for line in lines if (match := _LINE_NUMBER.match(line))]
    if len(matches) < len(lines) or any(int(b[1]) != int(a[1]) + 1 for a, b in pairwise(matches)):
        return None
    return [match.string[match.end() :] for match in matches]
