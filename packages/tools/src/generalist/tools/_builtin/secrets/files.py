"""One file that holds secrets, as it was when it was read."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from generalist.core import Redactor
from generalist.core._internal import is_secret_name, lazy_regex, record
from generalist.host.files import NotText, output_text, read_start, user_text

# The file tools read nothing larger, so the model cannot have such a file with masks in it.
_LARGEST = 32 * 2**20
_LAST_WORD = lazy_regex(r"(\w+)\W*\Z")
_LONGEST_LABEL = 120


@record
class SecretFile:
    """A file that holds secrets, as it was when it was read.

    The model sees a mask in place of each secret, and may write that mask back. This copy is what
    shows such damage, and what repairs it.
    """

    real_path: str
    signature: tuple[int, ...]
    content: bytes

    @classmethod
    def read(cls, path: str) -> "SecretFile | None":
        """`None` unless it is an ordinary file that is not too large. A pipe is never opened."""
        signature = signature_of(path)
        if not signature:
            return None
        content = read_start(path, _LARGEST, follow_link=True)
        if content is None:
            return None
        return cls(os.path.realpath(path), signature, content)

    @property
    def text(self) -> str:
        with suppress(NotText):
            return user_text(self.content, keep_line_ends=True) or self.printed_text
        return self.printed_text

    @property
    def printed_text(self) -> str:
        """As the output of `cat` is read. It differs from `text` for a legacy encoding."""
        return output_text(self.content)

    def is_masked_in(self, text: str, redactor: Redactor) -> bool:
        """Whether `text` has a mask after the same word that a secret follows in this file."""
        return bool(self.secret_labels(redactor) & _added_mask_labels(self, text))

    def secret_labels(self, redactor: Redactor) -> set[str]:
        """The word that each secret follows. Most often that is its name."""
        own = self.text
        return _labels(own, (start for start, _ in redactor.spans(own)))

    def is_damaged_in(self, newer: "SecretFile", redactor: Redactor) -> bool:
        """Whether the newer content has more masks, in the place of a secret or overriding one."""
        old = self.text
        new = newer.text
        has_more_masks = new.count(Redactor.MASK) > old.count(Redactor.MASK)
        if newer.real_path != self.real_path or not has_more_masks:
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

    def recreate(self) -> bool:
        """Make this file again, if nothing has its name. Returns whether it was made."""
        if os.path.realpath(self.real_path) != self.real_path:
            return False  # A folder has become a link, which may lead anywhere.
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(self.real_path, flags, 0o600), "wb") as file:
                file.write(self.content)
            return True
        return False


def adds_masked_secret(old: SecretFile | None, text: str, known_labels: Collection[str]) -> bool:
    """Whether `text` gives a dotenv file a mask for a secret, which it need not hold itself.

    A secret name is enough, since the file that had the value may have gone in an earlier run.
    """
    added = _added_mask_labels(old, text)
    return any(label in known_labels or is_secret_name(label) for label in added)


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


def _added_mask_labels(old: SecretFile | None, text: str) -> set[str]:
    return _mask_labels(text) - _mask_labels(old.text if old else "")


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
