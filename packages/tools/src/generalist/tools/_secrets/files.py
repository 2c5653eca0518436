"""One file that holds secrets, as it was when it was read."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from generalist.core import Redactor, decode

_LARGEST = 1 << 20
_LAST_WORD = re.compile(r"(\w+)\W*\Z")
_LONGEST_LABEL = 120


@dataclass(frozen=True, slots=True)
class SecretFile:
    real_path: str
    signature: tuple[int, ...]
    content: bytes

    @classmethod
    def read(cls, path: str) -> "SecretFile | None":
        """`None` unless it is an ordinary, small file. A pipe is never opened."""
        signature = signature_of(path)
        if not signature:
            return None
        try:
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return cls(os.path.realpath(path), signature, file.read(_LARGEST) or b"")
        except OSError:
            return None

    @property
    def text(self) -> str:
        return decode(self.content) or self.printed_text

    @property
    def printed_text(self) -> str:
        """As the output of `cat` is read. It differs from `text` for a legacy encoding."""
        return self.content.decode(errors="replace")

    def is_masked_in(self, text: str, redactor: Redactor) -> bool:
        """Whether `text` has a mask after the same word that a secret follows in this file."""
        own = self.text
        secrets = _labels(own, (start for start, _ in redactor.spans(own)))
        return bool((secrets - _mask_labels(own)) & _mask_labels(text))

    def is_damaged_in(self, newer: "SecretFile", redactor: Redactor) -> bool:
        """Whether the newer content has more masks, in the place of a secret or overriding one."""
        old = self.text
        new = newer.text
        if newer.real_path != self.real_path or new.count(Redactor.MASK) <= old.count(
            Redactor.MASK
        ):
            return False
        secrets = {old[start:end] for start, end in redactor.spans(old)}
        return any(secret not in new for secret in secrets) or self.is_masked_in(new, redactor)

    def restore(self, damaged: "SecretFile") -> bool:
        """Put this content back, if the file is still the `damaged` one. Returns whether it was."""
        with suppress(OSError):
            flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(self.real_path, flags), "r+b") as file:
                if _signature(os.fstat(file.fileno())) != damaged.signature:
                    return False
                file.write(self.content)
                file.truncate()
            return True
        return False


def signature_of(path: str) -> tuple[int, ...]:
    """It changes when the file does, and is empty for what `SecretFile` does not read."""
    try:
        return _signature(Path(path).stat())
    except (OSError, ValueError):
        return ()


def _signature(status: os.stat_result) -> tuple[int, ...]:
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _mask_labels(text: str) -> set[str]:
    return _labels(text, _mask_starts(text))


def _mask_starts(text: str) -> Iterator[int]:
    return (match.start() for match in re.finditer(re.escape(Redactor.MASK), text))


def _labels(text: str, starts: Iterable[int]) -> set[str]:
    """The word before each place, on its line. It outlasts a change of quotes or spacing."""
    labels = set()
    for start in starts:
        before = text[max(start - _LONGEST_LABEL, 0) : start]
        line = before.replace("\\n", "\n").rpartition("\n")[2]
        word = _LAST_WORD.search(line)
        labels.add(word[1] if word else "")
    return labels
