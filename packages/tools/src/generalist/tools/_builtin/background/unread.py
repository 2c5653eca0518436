"""What a background command has printed that nobody has read, as plain text."""

import codecs
import copy

from generalist.core import Redactor
from generalist.core._internal import TerminalText

_MOST_UNREAD = 1_000_000


class Unread:
    """Keeps the latest output. Its last lines can still be drawn over until they are taken."""

    def __init__(self, redactor: Redactor, *, tty: bool) -> None:
        self._redactor = redactor
        self._tty = tty
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._screen = TerminalText()
        self._settled = ""
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._settle(self._screen.feed(self._redactor.feed(self._decoder.decode(data))))

    def finish(self) -> None:
        """Take in what was held back, now that nothing more can come."""
        last = self._redactor.feed(self._decoder.decode(b"", final=True))
        self._settle(self._screen.feed(last + self._redactor.flush()))

    def peek(self) -> str:
        """All of it, which stays unread."""
        screen = copy.deepcopy(self._screen)
        rest = screen.feed(copy.copy(self._redactor).release()) + screen.finish()
        return self._settled + self._cleaned(rest)

    def take(self, limit: int | None) -> str:
        """The oldest of it, after a note on any that was dropped."""
        self._settle(self._screen.feed(self._redactor.release()) + self._screen.finish())
        self._screen = TerminalText()
        note = f"[{self._dropped:,} earlier characters were dropped]\n" if self._dropped else ""
        text = self._settled[:limit]
        self._settled = self._settled[len(text) :]
        self._dropped = 0
        return note + text

    def _settle(self, text: str) -> None:
        text = self._settled + self._cleaned(text)
        self._dropped += max(len(text) - _MOST_UNREAD, 0)
        self._settled = text[-_MOST_UNREAD:]

    def _cleaned(self, text: str) -> str:
        # Colour codes can split a secret, which is whole again once they are gone.
        text = self._redactor.mask(text)
        return text.replace("\r\n", "\n") if self._tty else text
