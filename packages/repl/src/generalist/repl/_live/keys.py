"""Telling keys from pastes, whether or not the terminal marks them."""

import re
import sys
from collections.abc import Iterator

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

QUIET = 0.025
"""Keys that come closer together than this many seconds were not typed one by one."""

# prompt-toolkit has no names for these, and as sequences they would make Esc wait for a second key.
ALT_ENTER = Keys.F22
ALT_UP = Keys.F23
ESC = Keys.F24

_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"
_LONGEST_TYPED = 64
_CHUNK = 65_536
_TOKEN = re.compile(
    r"\x1b\[200~(?P<paste>.*?)\x1b\[201~"
    r"|(?P<text>[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+)"
    r"|\x1b\x1b\[A|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Za-z]|\x1b[^\x1b]|.",
    re.DOTALL,
)
_KITTY = re.compile(r"\x1b\[(\d{1,7})[\d:]*(?:;(\d{0,3})[\d:]*(?:;(\d{1,7}(?::\d{1,7})*))?)?u")
_XTERM = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_NEEDS_CONTEXT = re.compile(r"[\r\t\x1b]")
_OURS = {"\x1b\r": ALT_ENTER, "\x1b[1;3A": ALT_UP, "\x1b[1;9A": ALT_UP, "\x1b\x1b[A": ALT_UP}
_SHIFT = 1
_ALT = 2
_CONTROL = 4


class KeyDecoder:
    """What Enter, Tab and Esc mean depends on what follows them, so they wait for `flush`."""

    def __init__(self, *, vi: bool) -> None:
        self._escape = Keys.Escape if vi else ESC
        self._held: list[str] = []

    def feed(self, text: str) -> list[KeyPress]:
        if self._held or len(text) > _LONGEST_TYPED or _NEEDS_CONTEXT.search(text):
            self._held.append(text)
            return []
        return list(self._decode(text))

    def flush(self) -> list[KeyPress]:
        """Call this once nothing has come for `QUIET` seconds."""
        text = "".join(self._held)
        if text.rfind(_PASTE_START) > text.rfind(_PASTE_END):
            if not text.endswith("\x03"):  # Ctrl+C is the way out of a paste that lost its end
                return []
            text = text[:-1] + _PASTE_END
        self._held = []
        return list(self._decode(text))

    def _decode(self, text: str) -> Iterator[KeyPress]:
        for token in _TOKEN.finditer(text):
            if token["paste"] is not None:
                yield _paste(token["paste"])
            elif token["text"]:
                yield from _burst(token["text"])
            else:
                yield from self._sequence(token[0])

    def _sequence(self, text: str) -> Iterator[KeyPress]:
        if text == "\x1b":
            yield KeyPress(self._escape, text)
        elif text in _OURS:
            yield KeyPress(_OURS[text], text)
        elif key := _KITTY.fullmatch(text):
            yield from self._extended(key[3] or key[1], key[2])
        elif key := _XTERM.fullmatch(text):
            yield from self._extended(key[2], key[1])
        elif known := ANSI_SEQUENCES.get(text):
            yield from (KeyPress(k, text) for k in (known if isinstance(known, tuple) else [known]))
        elif len(text) == 2:
            yield from (KeyPress(Keys.Escape, "\x1b"), _key(text[1]))

    def _extended(self, codes: str, modifiers: str | None) -> Iterator[KeyPress]:
        """A key, or the text that an input method has committed, given as code points."""
        held = int(modifiers or 1) - 1
        text = "".join(chr(code) for code in map(int, codes.split(":")) if _is_character(code))
        if text == "\r" and held & (_SHIFT | _CONTROL):
            text = "\n"
        elif held & _CONTROL and text.isascii() and text.isalpha():
            text = chr(ord(text[0]) & 0x1F)
        yield from self._decode(f"\x1b{text}" if text and held & _ALT else text)


class Keyboard(Vt100Input):
    """The terminal's input. prompt-toolkit calls `flush_keys` after each pause."""

    def __init__(self, *, vi: bool) -> None:
        super().__init__(sys.stdin)
        self.stdin_reader = PosixStdinReader(self.fileno(), "replace", sys.stdin.encoding)
        self._decoder = KeyDecoder(vi=vi)

    def typed_ahead(self) -> list[KeyPress]:
        """Keys from before raw mode, when the driver turned each Enter into a line feed."""
        text = self.stdin_reader.read(_CHUNK).replace("\n", "\r")
        return self._decoder.feed(text) + self._decoder.flush()

    def read_keys(self) -> list[KeyPress]:
        return self._decoder.feed(self.stdin_reader.read(_CHUNK))

    def flush_keys(self) -> list[KeyPress]:
        return self._decoder.flush()


def _burst(text: str) -> list[KeyPress]:
    """Text that came all at once. An Enter or Tab is a key only if no more text follows it."""
    body = text.rstrip("\r\n\t")
    if "\r" in body:
        return [_paste(text)]
    ending = map(_key, text[len(body) :].replace("\r\n", "\r"))
    if "\t" in body or "\n" in body:
        return [_paste(body), *ending]
    if len(body) <= _LONGEST_TYPED:
        return [*map(_key, body), *ending]
    # One line with its Enter is what `tmux send-keys` writes, so it may begin a command.
    typed = 1 if text.endswith("\r") and body[0] in "!/\\" else 0
    return [*map(_key, body[:typed]), _paste(body[typed:]), *ending]


def _paste(text: str) -> KeyPress:
    return KeyPress(Keys.BracketedPaste, text.replace("\r\n", "\n").replace("\r", "\n"))


def _key(character: str) -> KeyPress:
    known = ANSI_SEQUENCES.get(character)
    return KeyPress(known if isinstance(known, Keys) else character, character)


def _is_character(code: int) -> bool:
    # Kitty puts keys that type nothing in the private use area, which follows the surrogates.
    return 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xF8FF
