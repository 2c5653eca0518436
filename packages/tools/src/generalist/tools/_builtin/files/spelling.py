"""Showing a model how a name differs from one that looks the same."""

import unicodedata

_MOST_CHARACTERS_NAMED = 3


def spelled_out(name: str, given: str) -> str:
    """`name` as a string literal, with an escape for each unusual character that `given` lacks."""
    return '"' + "".join(_escape(character, given) for character in name) + '"'


def difference(name: str, given: str) -> str:
    """A sentence on how the true `name` differs from the look-alike that was `given`."""
    sides = (("it has", _only_in(name, given)), ("yours has", _only_in(given, name)))
    details = ", and ".join(f"{side} {characters}" for side, characters in sides if characters)
    return f"They only look alike: {details}." if details else "They only look alike."


def _escape(character: str, given: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable() and (character.isascii() or character in given):
        return character
    # Both Python and JSON read this form, which is not so of \xa0.
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _only_in(text: str, other: str) -> str:
    unusual = [c for c in dict.fromkeys(text) if not c.isascii() and c not in other]
    names = (f"U+{ord(c):04X} {unicodedata.name(c, '')}" for c in unusual[:_MOST_CHARACTERS_NAMED])
    return ", ".join(name.strip() for name in names)
