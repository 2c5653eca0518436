"""Bytes as text and back, with nothing lost on the way."""

import codecs
import re
from itertools import takewhile
from typing import NamedTuple

BOM = "\ufeff"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Encoding(NamedTuple):
    """Arguments for `encode` and `decode`. A byte-order mark stays in the text, as U+FEFF."""

    codec: str
    errors: str


UTF8 = Encoding("utf-8", "surrogateescape")
# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def encoding_of(head: bytes) -> Encoding | None:
    """The encoding of a file that begins with `head`, or `None` if it is binary."""
    for mark, codec in _MARKS.items():
        if head.startswith(mark):
            return Encoding(codec, "surrogatepass")
    return None if b"\0" in head else UTF8


def split_mark(text: str) -> tuple[str, str]:
    """The byte-order mark, if there is one, and the rest."""
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only a line feed ends a line."""
    return _LINE.findall(text)


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def usual_end(text: str) -> str:
    """The commoner line end, or "" if there is none."""
    if not (ends := text.count("\n")):
        return ""
    return "\r\n" if text.count("\r\n") * 2 > ends else "\n"


def shared_length(first: str, second: str) -> int:
    """How many characters two texts have in common at their start."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def as_seen(text: str) -> str:
    """Text as a model sees and quotes it: LF line ends, and U+FFFD for a byte that is not UTF-8."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() else _STRAY_BYTE.sub("\ufffd", text)
