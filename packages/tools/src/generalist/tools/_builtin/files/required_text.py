"""The plain text that every match of a regular expression holds.

Looking for that is far quicker than decoding a file and running the expression. Only common
syntax is understood. A pattern with any other requires nothing, so it is tried everywhere.
"""

import re
from collections.abc import Iterator
from itertools import chain

_TOKEN = re.compile(
    r"""
    (?P<plain> [^\\.^$*+?{\[()|] | \\[ -/:-@\[-`{-~] )
    | (?P<repeat> [*+?] | \{[0-9]*,?[0-9]*\} )
    | (?P<open> \( (?: \?: | \?<?[=!] | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<choice> \| )
    | (?P<varying> [.^$] | \\[AbBdDsStwWZ] | \[ \^?+ (?: \\. | [^\\\[\]] )+ \] )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_IGNORE_CASE = "(?i)"
# When case is ignored, these also match letters outside ASCII, such as the Kelvin sign.
_HAVE_OTHER_FORMS = "iksIKS"
# EUC-JP and Shift-JIS have a second spelling of these.
_AMBIGUOUS = frozenset(b"\\~")
_MOST_CHOICES = 8
_MOST_PIECES = 3
_SHORTEST_RARE = 2


class RequiredText:
    """Tells from UTF-8 bytes that a pattern cannot match. It never says that one does."""

    def __init__(self, pattern: str, ignore_case: bool) -> None:
        # Only a search needs this. It finds text four times as fast as `bytes` does.
        import stringzilla  # type: ignore[import-not-found]

        self._contains = stringzilla.contains
        self._ignore_case = ignore_case or pattern.startswith(_IGNORE_CASE)
        choices = _pieces_of_each_choice(pattern.removeprefix(_IGNORE_CASE), self._ignore_case)
        self.is_known = 0 < len(choices) <= _MOST_CHOICES and all(choices)
        """Whether there is any text to look for."""
        self._choices = [self._longest(pieces) for pieces in choices] if self.is_known else [[]]
        self.is_rare = all(each and len(each[0]) >= _SHORTEST_RARE for each in self._choices)
        """Whether it is long enough that few lines will have it."""
        text = b"".join(chain.from_iterable(self._choices))
        self.is_ascii = text.isascii() and _AMBIGUOUS.isdisjoint(text)
        """Whether the text has these same bytes in every legacy encoding."""

    def is_in(self, data: bytes) -> bool:
        if self._ignore_case:
            data = data.lower()
        # This runs for every file, and plain loops take half the time of `any` and `all`.
        for pieces in self._choices:
            for piece in pieces:
                if not self._contains(data, piece):
                    break
            else:
                return True
        return False

    def lines_to_try(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The lines that may match, in order, with their ends and their numbers from 0."""
        searched = data.lower() if self._ignore_case else data
        spans = {span for pieces in self._choices for span in _lines_with(pieces, searched)}
        index = 0
        counted = 0
        for start, end in sorted(spans):
            index += data.count(b"\n", counted, start)
            counted = start
            yield index, data[start:end]

    def _longest(self, pieces: list[str]) -> list[bytes]:
        longest = sorted(pieces, key=len, reverse=True)[:_MOST_PIECES]
        return [(piece.lower() if self._ignore_case else piece).encode() for piece in longest]


def _lines_with(pieces: list[bytes], data: bytes) -> Iterator[tuple[int, int]]:
    """Where each line starts and ends that has all of the pieces."""
    start = 0
    while start < len(data):
        places = [data.find(piece, start) for piece in pieces]
        if -1 in places:
            return
        # No earlier line can have them all.
        start = data.rfind(b"\n", 0, max(places)) + 1
        end = data.find(b"\n", start) + 1 or len(data)
        if all(data.find(piece, start, end) >= 0 for piece in pieces):
            yield start, end
        start = end


def _pieces_of_each_choice(pattern: str, ignore_case: bool) -> list[list[str]]:
    """For each side of `|`, the runs of plain text outside groups. Empty for unknown syntax."""
    choices = [[""]]
    depth = 0
    for token in _TOKEN.finditer(pattern):
        kind = token.lastgroup
        character = token[0][-1]
        pieces = choices[-1]
        if kind == "unknown":
            return []
        if kind == "close":
            depth -= 1
        elif kind == "open":
            depth += 1
            pieces.append("")
        elif depth:
            continue
        elif kind == "choice":
            choices.append([""])
        elif kind == "plain" and _has_one_spelling(character, ignore_case):
            pieces[-1] += character
        else:
            if kind == "repeat":
                pieces[-1] = pieces[-1][:-1]
            pieces.append("")
    return [list(filter(None, pieces)) for pieces in choices]


def _has_one_spelling(character: str, ignore_case: bool) -> bool:
    if ignore_case and (not character.isascii() or character in _HAVE_OTHER_FORMS):
        return False
    # A line end may be spelled otherwise in the file, and U+FFFD stands for any stray byte.
    return character.isprintable() and character != "\ufffd"
