"""What is searchable, and how plain words become terms for a trigram index."""

from collections.abc import Iterable, Iterator, Sequence

from generalist.core import AssistantMessage, ToolResult, UserMessage, sanitise
from generalist.core._internal import Entry, one_line

_TRIGRAM = 3
# Sanitised text has no control characters, so a term filled out with one matches nothing else.
_FILLER = "\x01"
_SNIPPET_WIDTH = 120
_SNIPPET_LEAD = 30


def searchable(entries: Iterable[Entry]) -> str:
    return sanitise("\n".join(_said(entries)))


def words(text: str) -> list[str]:
    """The distinct words of sanitised text, with case removed."""
    return list(dict.fromkeys(text.casefold().split()))


def terms(text: str) -> str:
    """What to index. A query matches within words, so each word is needed only once.

    Trigrams cannot find one or two characters, so each such piece is added, filled out to three.
    """
    distinct = words(text)
    joined = " ".join(distinct)
    pieces = {*joined, *map(str.__add__, joined, joined[1:])}
    return " ".join([joined, *(_filled(piece) for piece in pieces if " " not in piece)])


def expression(wanted: Sequence[str]) -> str:
    """An FTS5 query for all of the words, in which none is read as an operator."""
    return " ".join('"' + _filled(word).replace('"', '""') + '"' for word in wanted)


def snippet(text: str, wanted: Sequence[str]) -> str:
    """Part of the first line that holds the longest of the words."""
    word = max(wanted, key=len)
    folded = text.casefold()
    number = folded.count("\n", 0, max(0, folded.find(word)))
    line = text.split("\n", number + 1)[number]
    start = _position(word, line) - _SNIPPET_LEAD
    if start > 0 and len(line) > _SNIPPET_WIDTH:
        line = "…" + line[start:]
    return one_line(line, _SNIPPET_WIDTH)


def _position(word: str, line: str) -> int:
    folded = line.casefold()
    at = folded.find(word)
    if len(folded) == len(line):
        return at
    # Removing case can lengthen a character, as from ß to ss.
    return [index for index, letter in enumerate(line) for _ in letter.casefold()][at]


def _filled(word: str) -> str:
    return word.ljust(_TRIGRAM, _FILLER)


def _said(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, UserMessage) and entry.author == "user":
            yield entry.text
            yield from (image.name for image in entry.images)
        elif isinstance(entry, AssistantMessage):
            yield entry.text
            yield from (call.name for call in entry.calls)
        elif isinstance(entry, ToolResult):
            yield from (image.name for image in entry.images)
