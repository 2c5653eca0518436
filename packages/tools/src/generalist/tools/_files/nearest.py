"""Showing a model where its text nearly matched, or matched too often."""

from collections import Counter, defaultdict
from collections.abc import Sequence

_MOST_SHOWN = 20
_WIDTH = 200
_MOST_VOTES_A_LINE = 50
_MOST_TRIGRAMS = 40


def name_lines(numbers: Sequence[int]) -> str:
    """Such as "line 3" or "lines 3, 9, 12"."""
    listed = ", ".join(map(str, numbers[:10])) + (", ..." if len(numbers) > 10 else "")
    return f"line {listed}" if len(numbers) == 1 else f"lines {listed}"


def nearest_match(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Describe the part of `lines` that is most like `wanted`. Neither has line ends."""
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
        found, given = lines[differing][:_WIDTH], wanted[differing - start][:_WIDTH]
        report.append(f"Line {differing + 1} is {found!r}, but you gave {given!r}.")
    return "\n".join(report)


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
