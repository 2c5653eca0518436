"""Showing a model where its text nearly matched, or matched too often."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from generalist.core._internal import fold_look_alikes
from generalist.tools._builtin.files.escapes import (
    RAW_STRINGS,
    added_controls,
    without_line_numbers,
)
from generalist.tools._builtin.files.text import shared_length

_MOST_SHOWN = 20
_WIDTH = 200
_MOST_VOTES_A_LINE = 50
_MOST_TRIGRAMS = 40
_BACKSLASHED = str.maketrans({"\n": r"\n", "\t": r"\t"})


def name_lines(numbers: Sequence[int]) -> str:
    """Such as "line 3" or "lines 3, 9, 12"."""
    listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
    return f"line {listed}" if len(numbers) == 1 else f"lines {listed}"


def nearest_match(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Say why `wanted` may not be in `lines`, and show what is most like it.

    Neither has line ends.
    """
    return f"{_likely_mistake(lines, wanted)} {_nearest_lines(lines, wanted)}".lstrip()


def _likely_mistake(lines: Sequence[str], wanted: Sequence[str]) -> str:
    text = "\n".join(lines)
    sought = "\n".join(wanted)
    bare = without_line_numbers(wanted)
    if bare and any(line.strip() and line.strip() in text for line in bare):
        return "Your text seems to have line numbers, which are not in the file. Leave them out."
    # A line end or a tab can be such a mistake too, as in "\n" inside quoted code, or in \times.
    swallowed = sought.translate(_BACKSLASHED)
    if added_controls(text, sought) or (swallowed != sought and swallowed in text):
        return f"Your text has a control character where an escape was read. {RAW_STRINGS}"
    if "\\n" in sought and sought.replace("\\n", "\n") in text:
        return "Your text has a backslash and an n where the file has a line end."
    return ""


def _nearest_lines(lines: Sequence[str], wanted: Sequence[str]) -> str:
    start = _by_whole_lines(lines, wanted)
    if start is None:
        start = _by_spelling(lines, wanted)
    if start is None:
        return "Nothing in the file is like it. Read the file again."
    span = range(max(start, 0), min(start + len(wanted), len(lines)))
    differing = next((n for n in span if lines[n] != wanted[n - start]), None)
    first = max(span.start, (differing or 0) - _MOST_SHOWN // 2)
    report = ["The nearest match is:"]
    report += (f"{n + 1:>6}| {lines[n][:_WIDTH]}" for n in range(first, span.stop)[:_MOST_SHOWN])
    if differing is not None:
        report.append(_contrast(differing + 1, lines[differing], wanted[differing - start]))
    return "\n".join(report)


def _contrast(number: int, found: str, given: str) -> str:
    # A curly quote or a combining accent shows only as an escape.
    quote = ascii if fold_look_alikes(given) in fold_look_alikes(found) else repr
    skipped = max(shared_length(found, given) - _WIDTH // 2, 0)
    part = slice(skipped, skipped + _WIDTH)
    place = f"Line {number}, from column {skipped + 1}," if skipped else f"Line {number}"
    return f"{place} is {quote(found[part])}, but you gave {quote(given[part])}."


def _by_whole_lines(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Each line that is in both votes for the start that would line them up."""
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line.strip()].append(number)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(map(str.strip, wanted)):
        if line:
            votes.update(number - offset for number in places[line][:_MOST_VOTES_A_LINE])
    return votes.most_common(1)[0][0] if votes else None


def _by_spelling(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Line up the longest wanted line with the line that shares most of its trigrams."""
    longest = max(wanted, key=lambda line: len(line.strip()))
    probe = longest.strip().lower()[: _MOST_TRIGRAMS + 2]
    trigrams = {probe[i : i + 3] for i in range(len(probe) - 2)}
    scores = [sum(map(line.lower().__contains__, trigrams)) for line in lines]
    best = max(scores, default=0)
    return scores.index(best) - wanted.index(longest) if best * 4 > len(trigrams) else None
