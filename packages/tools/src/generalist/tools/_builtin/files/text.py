"""Lines, line ends and byte-order marks."""

import re
from itertools import takewhile

BOM = "\ufeff"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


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


def has_cr_ends(text: str) -> bool:
    """Whether its lines end in a carriage return alone, as on old Macs and in some CSV exports."""
    return "\n" not in text and "\r" in text


def shared_length(first: str, second: str) -> int:
    """How many characters two texts have in common at their start."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def as_seen(text: str) -> str:
    """Text as a model sees and quotes it: LF line ends, and U+FFFD for a byte that is not text."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() else _STRAY_BYTE.sub("\ufffd", text)
