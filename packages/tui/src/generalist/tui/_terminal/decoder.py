"""Telling keys from pastes, whether or not the terminal marks them."""

import re

from textual import events

from generalist.tui._terminal.sequences import meaning

# Keys that come closer together than this many seconds were not typed one by one.
_QUIET = 0.02
_LOST_PASTE = 2.0
_LONGEST_TYPED = 64
_PASTE_END = "\x1b[201~"
_TEXT = r"[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+"
_TOKEN = re.compile(
    r"\x1b\[200~(?P<paste>.*?)(?:\x1b\[201~|(?P<open>\Z))"
    rf"|(?P<text>{_TEXT})"
    r"|(?P<begun>\x1b{1,2}(?:\[\[|\[[0-?]*[ -/]*|O)?\Z)"
    r"|\x1b\[\[[A-E]|\x1b\x1b[\[O][A-D]|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Za-z]|\x1b[^\x1b]|.",
    re.DOTALL,
)


class Decoder:
    """What Enter, Tab and Esc mean depends on what follows, so they are held for a moment."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._kind: str | None = None

    @property
    def patience(self) -> float | None:
        """After how many seconds of silence to `flush`, if anything is held."""
        return (_LOST_PASTE if self._kind == "open" else _QUIET) if self._held else None

    def feed(self, text: str) -> list[events.Event]:
        self._held.append(text)
        if self._kind == "open" and _PASTE_END not in "".join(self._held[-len(_PASTE_END) :]):
            return []
        if self._kind == "text" and re.fullmatch(_TEXT, text):
            return []
        return self._decode(final=False)

    def flush(self) -> list[events.Event]:
        return self._decode(final=True)

    def _decode(self, *, final: bool) -> list[events.Event]:
        text = "".join(self._held)
        self._held = []
        self._kind = None
        found: list[events.Event] = []
        for token in _TOKEN.finditer(text):
            if not final and token.end() == len(text) and _may_go_on(token):
                self._held = [token[0]]
                self._kind = token.lastgroup
            elif token["paste"] is not None:
                found.append(_paste(token["paste"]))
            elif token["text"]:
                found += _burst(token["text"])
            elif token["begun"]:
                found += _keys(token[0]) if not token[0].strip("\x1b") else []
            else:
                found += meaning(token[0])
        return found


def _may_go_on(token: re.Match[str]) -> bool:
    if text := token["text"]:
        return len(text) > _LONGEST_TYPED or "\r" in text or "\t" in text
    return token.lastgroup in ("open", "begun")


def _burst(text: str) -> list[events.Event]:
    """Text that came all at once. An Enter or Tab is a key only if no more text follows it."""
    body = text.rstrip("\r\n\t")
    if "\r" in body:
        return [_paste(text)]
    ending = _keys(text[len(body) :].replace("\r\n", "\r"))
    if "\t" in body or "\n" in body:
        return [_paste(body), *ending]
    if len(body) <= _LONGEST_TYPED:
        return _keys(body) + ending
    # One line with its Enter is what `tmux send-keys` writes, so it may begin a command.
    typed = 1 if text.endswith("\r") and body[0] in "!/\\" else 0
    return [*_keys(body[:typed]), _paste(body[typed:]), *ending]


def _keys(text: str) -> list[events.Event]:
    return [event for character in text for event in meaning(character)]


def _paste(text: str) -> events.Paste:
    return events.Paste(text.replace("\r\n", "\n").replace("\r", "\n"))
