"""What a terminal sends, as keys, pastes and mouse reports. Both front ends read input this way.

Most terminals mark the start and the end of a paste. Where one does not, a paste is told from
typing by its speed, so that the Enter after a pasted line does not send half of the text.
"""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, TypeAlias

from generalist.core._internal import lazy_regex, record

BURST_SECONDS = 0.02
"""Characters that come closer together than this were not typed one by one."""

LOST_PASTE_SECONDS = 2.0
"""After this much silence, the end of a marked paste is not waited for."""

ATTACHED_SUFFIX = r"\.(?i:png|jpe?g|gif|webp|heic|tiff?|bmp|avif|pdf)"
"""Models do not take all of these, but a warning says so, which plain text would not."""


@record
class Key:
    """One key press. `name` is a single character, or a word such as `enter`, `up` or `f5`."""

    name: str
    shift: bool = False
    alt: bool = False
    ctrl: bool = False


@record
class Paste:
    """Text that was not typed. Its lines end in line feeds."""

    text: str


@record
class Mouse:
    """A report from the mouse. `x` and `y` count from 0, and `button` is 0 if none is down."""

    action: Literal["down", "up", "move", "scroll_up", "scroll_down"]
    x: int
    y: int
    button: int
    shift: bool = False
    alt: bool = False
    ctrl: bool = False


TerminalEvent: TypeAlias = Key | Paste | Mouse

_LONGEST_TYPED = 64
# A slow connection delivers a few fast keys together, as in `!ls`.
_MOST_KEYS_TOGETHER = 4
# These terminals mark pastes, so what comes unmarked and at once was typed ahead, or by a program.
_MARKS_PASTES = lazy_regex(r"xterm|tmux|rxvt-unicode|alacritty|foot|wezterm|st-|vte|gnome|konsole")
_PASTE_END = "\x1b[201~"
_CTRL_C = "\x03"
_TEXT = lazy_regex(r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+")
# Some terminals do not mark what a dropped file pastes, and a short path would look typed.
_DROPPED_PATH = lazy_regex(rf"""['"]?(?:/[^/ ]+/|~/|file:/|[A-Z]:\\).*{ATTACHED_SUFFIX}['"]? ?""")
_REPORT = lazy_regex(r"\x1b\[[?>]?[\d;]+[ct]")
_TOKEN = lazy_regex(
    r"\x1b\[200~(?P<paste>.*?)(?:\x1b\[201~|(?P<open_paste>\Z))"
    rf"|(?P<text>{_TEXT.pattern})"
    r"|(?P<open_sequence>\x1b{1,2}(?:\[\[|\[[0-?]*[ -/]*|O)?\Z)"
    r"|\x1b\[\[[A-E]|\x1b\x1b[\[O][A-D]|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Za-z]|\x1b[^\x1b]|.",
    re.DOTALL,
)


class KeyDecoder:
    """Turns the text that is read from a terminal into events, wherever the reads happen to end.

    What Enter, Tab and Esc mean depends on what follows them, so `feed` holds them back. While
    the decoder `is_holding`, call `flush` once nothing has come for `BURST_SECONDS`. Plain typing
    is never held, and a sequence that is not known types nothing. The terminal's answers to
    questions go to `on_report`.
    """

    def __init__(self, on_report: Callable[[str], None] | None = None) -> None:
        self._on_report = on_report
        is_known = _MARKS_PASTES.match(os.environ.get("TERM", ""))
        self._marks_pastes = bool(is_known or os.environ.get("TMUX"))
        self._held: list[str] = []
        self._held_kind: str | None = None

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def is_in_paste(self) -> bool:
        """Whether a marked paste has begun and not ended. `flush` goes on waiting for its end."""
        return self._held_kind == "open_paste"

    def feed(self, text: str) -> list[TerminalEvent]:
        if not text:
            return []
        self._held.append(text)
        # These two checks keep a long paste from being searched again after each read.
        if self.is_in_paste and _PASTE_END not in "".join(self._held[-len(_PASTE_END) :]):
            return []
        if self._held_kind == "text" and _TEXT.fullmatch(text):
            return []
        return self._decode(final=False)

    def flush(self) -> list[TerminalEvent]:
        """Take what is held as complete. Ctrl+C is the way out of a paste whose end was lost."""
        if self.is_in_paste:
            if not self._held[-1].endswith(_CTRL_C):
                return []
            self._held[-1] = self._held[-1].removesuffix(_CTRL_C)
        return self._decode(final=True)

    def end_paste(self) -> list[TerminalEvent]:
        """Stop waiting for the end of a marked paste, and give as much of it as has come."""
        return self._decode(final=True)

    def _decode(self, *, final: bool) -> list[TerminalEvent]:
        text = "".join(self._held)
        self._held = []
        self._held_kind = None
        events: list[TerminalEvent] = []
        for token in _TOKEN.finditer(text):
            if not final and token.end() == len(text) and _may_go_on(token):
                self._held = [token[0]]
                self._held_kind = token.lastgroup
            elif token["paste"] is not None:
                events.append(_paste(token["paste"]))
            elif token["text"]:
                events += _burst(token["text"], marks_pastes=self._marks_pastes)
            elif token["open_sequence"]:
                events += _unfinished_sequence(token[0])
            elif self._on_report and _REPORT.fullmatch(token[0]):
                self._on_report(token[0])
            else:
                events += _sequence(token[0])
        return events


def _may_go_on(token: re.Match[str]) -> bool:
    text = token["text"]
    if text:
        return len(text) > _LONGEST_TYPED or "\r" in text or "\t" in text
    return token.lastgroup in ("open_paste", "open_sequence")


def _burst(text: str, *, marks_pastes: bool) -> list[TerminalEvent]:
    """Text that came all at once. An Enter or Tab is a key only if no more text follows it."""
    body = text.rstrip("\r\n\t")
    if "\r" in body:
        return [_paste(text)]
    ending = _typed(text[len(body) :].replace("\r\n", "\r"))
    if "\t" in body or "\n" in body or _DROPPED_PATH.fullmatch(body):
        return [_paste(body), *ending]
    if not marks_pastes and len(body) > _MOST_KEYS_TOGETHER and body.lstrip().startswith("!"):
        return [_paste(body), *ending]  # Taken as typed, it would run in the user's shell.
    if len(body) <= _LONGEST_TYPED:
        return _typed(body) + ending
    # One line with its Enter is what `tmux send-keys` writes, so it may begin a command.
    if text.endswith("\r") and body[0] in "!/\\":
        return [Key(body[0]), _paste(body[1:]), *ending]
    return [_paste(body), *ending]


def _typed(text: str) -> list[TerminalEvent]:
    return [_character(character, 0) for character in text]


def _paste(text: str) -> Paste:
    return Paste(text.replace("\r\n", "\n").replace("\r", "\n"))


def _unfinished_sequence(text: str) -> list[TerminalEvent]:
    """It is Esc, or Alt with `[` or `O`. Anything longer was cut off, and is dropped."""
    if not text.strip("\x1b"):
        return _typed(text)
    return _sequence(text) if len(text) == 2 else []


# The bits of the modifier number in an escape sequence.
_SHIFT = 1
_ALT = 2
_CTRL = 4
_SUPER = 8

_BY_CHARACTER = {
    "\r": "enter",
    "\t": "tab",
    "\x1b": "escape",
    "\x7f": "backspace",
    "\b": "backspace",
}
_BY_LETTER = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "H": "home",
    "F": "end",
    "P": "f1",
    "Q": "f2",
    "R": "f3",
    "S": "f4",
}
_BY_NUMBER = {
    1: "home",
    2: "insert",
    3: "delete",
    4: "end",
    5: "pageup",
    6: "pagedown",
    7: "home",
    8: "end",
    11: "f1",
    12: "f2",
    13: "f3",
    14: "f4",
    15: "f5",
    17: "f6",
}
_KITTY_KEYPAD = {
    57414: "enter",
    57417: "left",
    57418: "right",
    57419: "up",
    57420: "down",
    57421: "pageup",
    57422: "pagedown",
    57423: "home",
    57424: "end",
    57426: "delete",
}
# rxvt and old versions of xterm have their own ways to spell Ctrl with an arrow.
_IRREGULAR = {
    "\x1bOc": Key("right", ctrl=True),
    "\x1bOd": Key("left", ctrl=True),
    "\x1b[5A": Key("up", ctrl=True),
    "\x1b[5B": Key("down", ctrl=True),
    "\x1b[5C": Key("right", ctrl=True),
    "\x1b[5D": Key("left", ctrl=True),
}

_FUNCTION = lazy_regex(r"\x1b[\[O](\d{0,3})(?:;(\d{1,3})[\d:]*)?([~A-Z])")
_LINUX_CONSOLE = lazy_regex(r"\x1b\[\[([A-E])")
_KITTY = lazy_regex(r"\x1b\[(\d{1,7})[\d:]*(?:;(\d{0,3})[\d:]*(?:;(\d{1,7}(?::\d{1,7})*))?)?u")
_XTERM = lazy_regex(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_MOUSE = lazy_regex(r"\x1b\[<(\d{1,3});(\d{1,5});(\d{1,5})([Mm])")


def _sequence(text: str, modifiers: int = 0) -> list[TerminalEvent]:
    """The events for one control character or one whole escape sequence."""
    if len(text) == 1:
        return [_character(text, modifiers)]
    if len(text) == 2 or text[1] == "\x1b":
        return _sequence(text[1:], _ALT)
    if text in _IRREGULAR:
        return [_IRREGULAR[text]]
    if found := _KITTY.fullmatch(text):
        committed_text = found[3]  # It comes from an input method, and no modifier applies to it.
        if committed_text:
            return _code_points(committed_text, 0)
        return _code_points(found[1], _modifiers(found[2]))
    if found := _XTERM.fullmatch(text):
        return _code_points(found[2], _modifiers(found[1]))
    if found := _MOUSE.fullmatch(text):
        return _mouse(int(found[1]), int(found[2]) - 1, int(found[3]) - 1, found[4] == "M")
    if found := _LINUX_CONSOLE.fullmatch(text):
        return [Key(f"f{'ABCDE'.index(found[1]) + 1}")]
    if found := _FUNCTION.fullmatch(text):
        return _function_key(int(found[1] or 0), found[3], modifiers | _modifiers(found[2]))
    return []


def _modifiers(number: str | None) -> int:
    """The bits for the modifiers that are down. Caps Lock and Num Lock are left out."""
    return max(int(number or 1) - 1, 0) & (_SHIFT | _ALT | _CTRL | _SUPER)


def _key(name: str, modifiers: int) -> Key:
    return Key(
        name,
        shift=bool(modifiers & _SHIFT),
        alt=bool(modifiers & (_ALT | _SUPER)),
        ctrl=bool(modifiers & _CTRL),
    )


def _function_key(number: int, letter: str, modifiers: int) -> list[TerminalEvent]:
    if letter == "Z":
        return [_key("tab", modifiers | _SHIFT)]
    name = _BY_NUMBER.get(number) if letter == "~" else _BY_LETTER.get(letter)
    return [_key(name, modifiers)] if name else []


def _character(character: str, modifiers: int) -> Key:
    if character in _BY_CHARACTER:
        return _key(_BY_CHARACTER[character], modifiers)
    if character < " ":
        return _key(chr(ord(character) + 0x40).lower(), modifiers | _CTRL)
    if modifiers == _SHIFT:
        return Key(character.upper()[0])
    return _key(character, modifiers)


def _code_points(codes: str, modifiers: int) -> list[TerminalEvent]:
    """A key, or all the text that an input method has committed."""
    keys: list[TerminalEvent] = []
    for code in map(int, codes.split(":")):
        if code in _KITTY_KEYPAD:
            keys.append(_key(_KITTY_KEYPAD[code], modifiers))
        # Kitty puts keys that type nothing in the private use area, which follows the surrogates.
        elif 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xF8FF:
            keys.append(_character(chr(code), modifiers))
    return keys


def _mouse(code: int, x: int, y: int, is_pressed: bool) -> list[TerminalEvent]:
    report = Mouse(
        "down" if is_pressed else "up",
        x,
        y,
        button=(code + 1) & 3,
        shift=bool(code & 4),
        alt=bool(code & 8),
        ctrl=bool(code & 16),
    )
    is_wheel = code & 64
    is_sideways = code & 2
    is_motion = code & 32
    if is_wheel and is_sideways:
        return []
    if is_wheel:
        return [replace(report, action="scroll_down" if code & 1 else "scroll_up", button=0)]
    if is_motion:
        return [replace(report, action="move")]
    return [report]
