"""What one character or escape sequence from a terminal means."""

import re
import sys
import unicodedata

from textual import events
from textual.keys import KEY_NAME_REPLACEMENTS

_SHIFT = 1
_ALT = 2
_CONTROL = 4
_SUPER = 8
_MODIFIERS = ((_ALT | _SUPER, "alt"), (_CONTROL, "ctrl"), (_SHIFT, "shift"))
_NAMED = {"\r": "enter", "\t": "tab", "\x1b": "escape", "\x7f": "backspace", "\b": "backspace"}
_BY_LETTER = {"A": "up", "B": "down", "C": "right", "D": "left", "H": "home", "F": "end"}
_BY_LETTER |= {"P": "f1", "Q": "f2", "R": "f3", "S": "f4", "Z": "shift+tab"}
_BY_NUMBER = {1: "home", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown", 7: "home", 8: "end"}
_BY_NUMBER |= {10 + number: f"f{number}" for number in range(1, 6)}
_KEYPAD = {57414: "enter", 57417: "left", 57418: "right", 57419: "up", 57420: "down"}
_KEYPAD |= {57421: "pageup", 57422: "pagedown", 57423: "home", 57424: "end", 57426: "delete"}

_FUNCTION = re.compile(r"\x1b[\[O](\d{0,3})(?:;(\d{1,3})[\d:]*)?([~A-Z])")
_LINUX_CONSOLE = re.compile(r"\x1b\[\[([A-E])")
_KITTY = re.compile(r"\x1b\[(\d{1,7})[\d:]*(?:;(\d{0,3})[\d:]*(?:;(\d{1,7}(?::\d{1,7})*))?)?u")
_XTERM = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_MOUSE = re.compile(r"\x1b\[<(\d{1,3});(\d{1,5});(\d{1,5})([Mm])")


def meaning(sequence: str, held: int = 0) -> list[events.Event]:
    """The events for a sequence. One that is not known has none, so it never types anything."""
    if len(sequence) == 1:
        return [_character(sequence, held)]
    if len(sequence) == 2 or sequence[1] == "\x1b":
        return meaning(sequence[1:], _ALT)
    if found := _KITTY.fullmatch(sequence):
        return _code_points(found[3] or found[1], 0 if found[3] else _held(found[2]))
    if found := _XTERM.fullmatch(sequence):
        return _code_points(found[2], _held(found[1]))
    if found := _MOUSE.fullmatch(sequence):
        return _mouse(int(found[1]), int(found[2]) - 1, int(found[3]) - 1, found[4] == "M")
    if found := _LINUX_CONSOLE.fullmatch(sequence):
        return [_key(f"f{'ABCDE'.index(found[1]) + 1}", 0)]
    if found := _FUNCTION.fullmatch(sequence):
        name = _BY_NUMBER.get(int(found[1] or 0)) if found[3] == "~" else _BY_LETTER.get(found[3])
        return [_key(name, held | _held(found[2]))] if name else []
    return []


def _held(modifiers: str | None) -> int:
    return max(int(modifiers or 1) - 1, 0) & (_SHIFT | _ALT | _CONTROL | _SUPER)


def _key(name: str, held: int, character: str | None = None) -> events.Key:
    modifiers = [word for bits, word in _MODIFIERS if held & bits]
    return events.Key("+".join([*modifiers, name]), None if held else character)


def _character(character: str, held: int) -> events.Key:
    if character in _NAMED:
        return _key(_NAMED[character], held, character)
    if character < " ":
        return _key(chr(ord(character) + 0x40).lower(), held | _CONTROL)
    if held == _SHIFT:
        character = character.upper()[0]
        held = 0
    if character.isalnum():
        return _key(character, held, character)
    name = re.sub("[- ]", "_", unicodedata.name(character, character).lower())
    return _key(KEY_NAME_REPLACEMENTS.get(name, name), held, character)


def _code_points(codes: str, held: int) -> list[events.Event]:
    """A key, or all the text that an input method has committed."""
    return [
        _key(_KEYPAD[code], held) if code in _KEYPAD else _character(chr(code), held)
        for code in map(int, codes.split(":"))
        # Kitty puts keys that type nothing in the private use area, which follows the surrogates.
        if code in _KEYPAD or (0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xF8FF)
    ]


def _mouse(code: int, x: int, y: int, pressed: bool) -> list[events.Event]:
    kind: type[events.MouseEvent] = events.MouseDown if pressed else events.MouseUp
    button = (code + 1) & 3
    if code & 64:
        if code & 2:  # sideways
            return []
        kind = events.MouseScrollDown if code & 1 else events.MouseScrollUp
        button = 0
    elif code & 32:
        kind = events.MouseMove
    return [kind(None, x, y, 0, 0, button, bool(code & 4), bool(code & 8), bool(code & 16))]
