"""Masking secrets in text. Time is linear in the length of the text."""

import copy
import re
import string
import threading
from collections.abc import Iterable, Iterator
from typing import Self

from generalist.core._text import secret_rules
from generalist.core._text.secret_rules import Secret

_MASK = "[redacted]"
_BETWEEN_NAME_AND_VALUE = r"""[\\"' \t:=,]"""
_LONGEST_GAP = 12
_TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-.+/="
_OPENINGS = (*secret_rules.TOKEN_PREFIXES, secret_rules.KEY_BLOCK_START)
_MOST_HELD = 2 * secret_rules.LONGEST_KEY_BLOCK
# What a token's shape needs to see of the text before it.
_CONTEXT = 2
_MOST_RELEASED = 3
# A program that runs for weeks meets many tokens, and the oldest have long expired.
_MOST_DECLARED = 100


class _KnownSecrets:
    """The secrets that a redactor and its forks share.

    Each change replaces a whole attribute, so any thread may read them.
    """

    def __init__(self) -> None:
        self.anywhere: tuple[str, ...] = ()
        self.after_name: dict[Secret, re.Pattern[str]] = {}
        self.any_was_masked = False
        self._lock = threading.Lock()

    def add(self, secret: Secret) -> None:
        value, name, in_url = secret
        if secret_rules.is_placeholder(value):
            return
        with self._lock:
            if name:
                gap = ":" if in_url else f"{_BETWEEN_NAME_AND_VALUE}{{1,{_LONGEST_GAP}}}"
                end = "@" if in_url else r"(?!\w)"
                pattern = re.compile(rf"{re.escape(name)}{gap}({re.escape(value)}){end}")
                self.after_name = self.after_name | {secret: pattern}
            elif len(value) >= secret_rules.SHORTEST_SECRET and value not in self.anywhere:
                self.anywhere += (value,)

    def keep_newest(self, count: int) -> None:
        with self._lock:
            self.anywhere = self.anywhere[-count:]


_declared = _KnownSecrets()


def declare_secret(value: str) -> None:
    """Have every redactor of this process mask a key that was learnt while it runs."""
    _declared.add(Secret(value))
    _declared.keep_newest(_MOST_DECLARED)


def declared_secrets() -> tuple[str, ...]:
    """The values that `declare_secret` was given."""
    return _declared.anywhere


class Redactor:
    """Masks secrets, in whole texts (`mask`) or in one stream (`feed`, then `flush`).

    Those are the `secrets`, less placeholders such as `lm-studio`, and with `tokens`, whatever has
    the shape of a well-known token or private key.
    """

    MASK = _MASK

    def __init__(self, secrets: Iterable[str | Secret] = (), *, tokens: bool = True) -> None:
        self._known = _KnownSecrets()
        self._tokens = tokens
        self._held = ""
        self._given = 0
        """How much of what is held has been given out already, and is kept as context."""
        self.add(secrets)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values that are masked wherever they stand."""
        return self._known.anywhere + _declared.anywhere

    @property
    def has_masked(self) -> bool:
        """Whether this or any fork has given out a mask. Until then, `MASK` is only a word."""
        return self._known.any_was_masked

    def add(self, secrets: Iterable[str | Secret]) -> None:
        """Mask these as well, here and in every fork."""
        for secret in secrets:
            self._known.add(Secret(secret) if isinstance(secret, str) else secret)

    def fork(self) -> Self:
        """A redactor for another stream, which shares this one's secrets from now on."""
        other = copy.copy(self)
        other._held = ""
        other._given = 0
        return other

    def mask(self, text: str) -> str:
        return self._masked(text, self.spans(text), 0, len(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The start and end of each secret in the text, in order. Those that overlap are joined."""
        joined: list[tuple[int, int]] = []
        for start, end in sorted(self._find(text)):
            if joined and start < joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        return joined

    def feed(self, text: str) -> str:
        """Mask the next piece, holding back an ending that could be the start of a secret."""
        if not text:
            return ""
        text = self._held + text
        spans = self.spans(text)
        cut = min(self._possible_starts(text), default=len(text))
        cut = next((start for start, end in spans if start < cut < end), cut)
        if len(text) - cut > _MOST_HELD:
            cut = len(text)
        masked = self._masked(text, spans, self._given, cut)
        kept = max(cut - _CONTEXT, 0)
        self._held = text[kept:]
        self._given = max(self._given, cut) - kept
        return masked

    def release(self) -> str:
        """Give out what is held back, if it is only a few letters, because the stream has paused.

        They may be the end of a program's prompt. If they prove to have begun a secret, the rest
        of that is still masked.
        """
        if len(self._held) > _CONTEXT + _MOST_RELEASED:
            return ""
        rest = self._held[self._given :]
        if len(rest) > _MOST_RELEASED:
            return ""
        self._given = len(self._held)
        return rest

    def flush(self) -> str:
        rest = self._masked(self._held, self.spans(self._held), self._given, len(self._held))
        self._held = ""
        self._given = 0
        return rest

    def _masked(self, text: str, spans: list[tuple[int, int]], position: int, stop: int) -> str:
        """The text from `position` to `stop`, which is inside no span, with a mask for each."""
        pieces = []
        for start, end in spans:
            if position < end <= stop:
                pieces += [text[position:start], _MASK]
                position = end
                self._known.any_was_masked = True
        return "".join([*pieces, text[position:stop]])

    def _find(self, text: str) -> Iterator[tuple[int, int]]:
        if not text:
            return
        for secret in self.secrets:
            start = text.find(secret)
            while start != -1:
                yield start, start + len(secret)
                start = text.find(secret, start + len(secret))
        for pattern in self._known.after_name.values():
            yield from (match.span(1) for match in pattern.finditer(text))
        if self._tokens:
            yield from secret_rules.token_spans(text)

    def _possible_starts(self, text: str) -> Iterator[int]:
        """Where a secret may have begun that more text would complete."""
        if self._tokens:
            yield secret_rules.unfinished_key_block(text)
        if text.endswith("\n"):  # Most output does, and most secrets cannot go on past it.
            yield from (_partial_start(text, each) for each in self.secrets if "\n" in each)
            return
        for secret in self.secrets:
            yield _partial_start(text, secret)
        for named in self._known.after_name:
            yield _partial_start(text, named.name)
            yield _partial_assignment(text, named)
        if self._tokens:
            yield from (_partial_start(text, opening) for opening in _OPENINGS)
            last_word = max(len(text.rstrip(_TOKEN_CHARACTERS)), len(text) - _MOST_HELD)
            starts = (text.find(prefix, last_word) for prefix in secret_rules.TOKEN_PREFIXES)
            yield from (start for start in starts if start != -1)


def _partial_start(text: str, secret: str) -> int:
    start = text.find(secret[0], max(len(text) - len(secret) + 1, 0))
    while start != -1 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return len(text) if start == -1 else start


def _partial_assignment(text: str, secret: Secret) -> int:
    longest = len(secret.name) + _LONGEST_GAP + len(secret.value)
    start = text.find(secret.name, max(len(text) - longest, 0))
    while start != -1:
        rest = re.sub(f"^{_BETWEEN_NAME_AND_VALUE}+", "", text[start + len(secret.name) :])
        if secret.value.startswith(rest):
            return start
        start = text.find(secret.name, start + 1)
    return len(text)
