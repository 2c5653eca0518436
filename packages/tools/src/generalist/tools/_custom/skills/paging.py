"""Reading a skill that is longer than one result."""

import io

from generalist.core import ToolError

# A page leaves this much of a result to its last line, and to what else a script prints.
_MARGIN = 300


def page(text: str, offset: int, limit: int) -> str:
    """The lines from number `offset` that fit in `limit` characters, and how to read on."""
    lines = _lines(text)
    if offset > len(lines):
        raise ToolError(f"offset is {offset}, but the text has only {len(lines)} lines.")
    last = offset - 1 + max(_count_fitting(lines[offset - 1 :], limit - _MARGIN), 1)
    shown = "".join(lines[offset - 1 : last])
    if last == len(lines):
        return shown
    return (
        f"{shown}[These are lines {offset}-{last} of {len(lines)}. "
        f"To read on, make the same call with offset={last + 1}.]"
    )


def read_on(text: str, limit: int) -> str:
    """What to tell a model whose script got the whole `text`, of which printing shows the ends."""
    lines = _lines(text)
    # Nearly half of a result goes to the start, so this much of it is sure to have been seen.
    offset = _count_fitting(lines, limit // 2 - _MARGIN) + 1
    return (
        f"This skill's text has {len(lines)} lines, too many to see at once. Before you follow "
        f"it, read on: print the same call to tools.skill with offset={offset}."
    )


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()


def _count_fitting(lines: list[str], room: int) -> int:
    for count, line in enumerate(lines):
        room -= len(line)
        if room < 0:
            return count
    return len(lines)
