"""Text files as the file tools see them: their encodings, byte-order marks, lines and line ends.

Unlike the rest of the program, these tools must be able to write back exactly what they read. So a
byte-order mark stays in the text as its first character, and line ends are left alone. Only this
module knows what the mark is.

Reading takes bounded memory, and never waits on a pipe or a device.
"""

import codecs
import hashlib
import io
import os
import re
import stat
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from generalist.core import Image, ToolError
from generalist.core._internal import Encoding, detect_encoding, record

_MARK = "\ufeff"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
UNREAD = "unread"
"""Stands for the version of a file that the model has never seen."""
MOST_TEXT = 32 * 2**20
_SAMPLE = 8_000
_BLOCK = 2**20
_SMALL_BLOCK = 2**16
_UTF8 = Encoding()
# The other mark of UTF-32 begins with one of these.
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_OPEN_IN_WALK = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW


def split_mark(text: str) -> tuple[str, str]:
    """The byte-order mark, or "" if there is none, and the rest."""
    if text.startswith(_MARK):
        return _MARK, text[1:]
    return "", text


def without_mark(text: str) -> str:
    return text.removeprefix(_MARK)


def with_mark_of(original: str, text: str) -> str:
    """`text`, which is to replace `original`, with a byte-order mark if that had one."""
    if original.startswith(_MARK) and not text.startswith(_MARK):
        return _MARK + text
    return text


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only a line feed ends a line."""
    return _LINE.findall(text)


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def usual_end(text: str) -> str:
    """The commoner line end, or "" if there is none."""
    ends = text.count("\n")
    if not ends:
        return ""
    return "\r\n" if text.count("\r\n") * 2 > ends else "\n"


def has_cr_ends(text: str) -> bool:
    """Whether its lines end in a carriage return alone, as on old Macs and in some CSV exports."""
    return "\n" not in text and "\r" in text


def shared_length(first: str, second: str) -> int:
    """How many characters two texts have in common at their start."""
    are_equal = map(str.__eq__, first, second)
    return len(list(takewhile(bool, are_equal)))


def as_seen(text: str) -> str:
    """Text as a model sees and quotes it: LF line ends, and U+FFFD for a byte that is not text."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    try:
        text.encode()  # This finds out about stray bytes many times sooner than a search.
    except UnicodeEncodeError:
        return _STRAY_BYTE.sub("\ufffd", text)
    return text


def require_regular(path: str | Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. Name a file; list_directory shows what is in it.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file. Use bash.")


def open_bytes(path: str | Path) -> io.BufferedReader:
    # Merely opening a device can have effects, so look first.
    require_regular(path, os.stat(path))  # noqa: PTH116
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def version_of(data: bytes) -> str:
    """A digest that tells one content of a file from another."""
    return hashlib.sha256(data).hexdigest()[:32]


def current_version(path: Path) -> str:
    """The version of the file as it is on disk now.

    A file that is too large to edit is known by its size and time, so that it need not all be read.
    """
    with open_bytes(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size > MOST_TEXT:
            return f"{status.st_size}@{status.st_mtime_ns}"
        return version_of(_read_start(file))


@record
class TextFile:
    """The bytes of a text file, up to 32 MiB of them, and their encoding.

    Every file tool reads through this class, so they all agree on what a file says.
    `TextFile(path)` stands for a file that does not exist yet: it is empty, and UTF-8.
    """

    path: str | Path
    data: bytes = b""
    encoding: Encoding = Encoding()

    @classmethod
    def read(cls, path: str | Path) -> "TextFile":
        """Raises `ToolError` for a binary file, a folder, a pipe or a device."""
        with open_bytes(path) as file:
            start = file.peek(_SAMPLE)[:_SAMPLE]
            is_binary = b"\0" in start and not detect_encoding(start)
            data = start if is_binary else _read_start(file)
        # The start of a larger file may end in the middle of a character.
        whole_lines = data
        if len(data) > MOST_TEXT and b"\n" in data:
            whole_lines = data[: data.rfind(b"\n") + 1]
        encoding = detect_encoding(whole_lines)
        if not encoding:
            raise ToolError(f"{path} is a binary file. {_remedy(start)}")
        return cls(path, data, encoding)

    @property
    def is_whole(self) -> bool:
        return len(self.data) <= MOST_TEXT

    @property
    def is_plain(self) -> bool:
        """Whether `data` is all of it, in UTF-8, with a line feed after each line."""
        return self.is_whole and self.encoding == _UTF8 and not self.has_cr_ends

    @property
    def version(self) -> str:
        return version_of(self.data) if self.is_whole else current_version(Path(self.path))

    @property
    def has_cr_ends(self) -> bool:
        if self.encoding.errors == "surrogateescape":
            return b"\n" not in self.data and b"\r" in self.data
        return has_cr_ends(self.data.decode(self.encoding.codec, "replace"))

    def text(self) -> str:
        """The exact text of a file that is about to be changed, with any byte-order mark."""
        if not self.is_whole:
            raise ToolError(f"{self.path} is over 32 MiB, too large to edit. Stream it in Python.")
        return self.data.decode(self.encoding.codec, self.encoding.errors)

    def open(self) -> io.TextIOWrapper:
        """A stream of the text. Line ends are left alone, unless all are CR: those become LF."""
        source = io.BytesIO(self.data) if self.is_whole else open_bytes(self.path)
        newline = None if self.has_cr_ends else "\n"
        return io.TextIOWrapper(source, self.encoding.codec, self.encoding.errors, newline)

    def remarks(self, name: str) -> list[str]:
        """What to tell the model if the encoding is only a guess."""
        if not self.encoding.is_assumed:
            return []
        return [f"{name} is not UTF-8. It was taken to be {self.encoding.name}, and stays so."]


def _read_start(file: io.BufferedReader) -> bytes:
    """Read up to one byte more than can be edited. One large read would allocate all of that."""
    data = file.read(_BLOCK)
    if len(data) < _BLOCK:
        return data
    return data + file.read(MOST_TEXT + 1 - _BLOCK)


def read_if_wanted(
    path: str, is_wanted: Callable[[bytes], bool], *, is_ascii: bool
) -> TextFile | None:
    """A file that a walk has found, unless it is binary or lacks the text that a search needs.

    `is_wanted` looks for that text as UTF-8. If it `is_ascii`, it has the same bytes in any legacy
    encoding. This is several times quicker than `TextFile.read`.
    """
    descriptor = os.open(path, _OPEN_IN_WALK)
    try:
        data = os.read(descriptor, _SMALL_BLOCK)
        if data.find(0, 0, _SAMPLE) >= 0 and not data.startswith(_WIDE_MARKS):
            return None
        if more := os.read(descriptor, _SMALL_BLOCK):
            blocks = [data, more]
            while more := os.read(descriptor, _SMALL_BLOCK):
                blocks.append(more)
                if len(blocks) * _SMALL_BLOCK >= MOST_TEXT:
                    return TextFile.read(path)
            data = b"".join(blocks)
    finally:
        os.close(descriptor)
    may_match = is_wanted(data)
    if is_ascii and not may_match and not data.startswith(_WIDE_MARKS):
        return None
    encoding = detect_encoding(data)
    if not encoding or (encoding == _UTF8 and not may_match):
        return None
    return TextFile(path, data, encoding)


def _remedy(start: bytes) -> str:
    try:
        Image.from_bytes(start)
    except ValueError:
        return "Use bytes in Python, or bash."
    return "It is an image: use view_image to look at it."


def read_image(path: Path, name: str) -> Image:
    with open_bytes(path) as file:
        content = file.read(Image.MOST_BYTES + 1)
    try:
        return Image.from_bytes(content, name)
    except ValueError as error:
        raise ToolError(f"Cannot show {name}: {error}.") from None


def read_lines(source: TextFile, offset: int | None, limit: int | None) -> tuple[str, bool]:
    """The lines, as `TextFile.open` gives them, and whether they are the whole file."""
    if offset is not None and offset < 1:
        raise ToolError(f"offset is a line number, and the first line is 1, not {offset}.")
    if limit is not None and limit < 1:
        raise ToolError(f"limit is a number of lines, and must be 1 or more, not {limit}.")
    with source.open() as file:
        text = _skip_to(file, offset or 1)
        ends = text.count("\n")
        blocks = [text]
        size = len(text)
        while size <= MOST_TEXT and not (limit and ends >= limit):
            block = file.read(_BLOCK)
            if not block:
                break
            blocks.append(block)
            size += len(block)
            ends += block.count("\n")
        is_whole = (offset or 1) == 1 and not file.read(1)
    text = "".join(blocks)
    if limit and ends >= limit:
        text = text[: _after_line(text, limit)]
    if len(text) > MOST_TEXT:
        raise ToolError(
            f"That is over 32 MiB of {source.path}. "
            "Read fewer lines with offset and limit, or use grep."
        )
    return text, is_whole and len(text) == size


def numbered(text: str, first: int) -> str:
    """The text with each line's number before it, as `cat -n` shows it."""
    lines = split_lines(without_mark(text))
    return "".join(f"{number:>6}\t{line}" for number, line in enumerate(lines, first))


def _skip_to(file: io.TextIOWrapper, offset: int) -> str:
    """Read as far as line `offset`, and return whatever was read from its start onwards."""
    line = 1
    last = "\n"
    while block := file.read(_BLOCK):
        ends = block.count("\n")
        if line + ends >= offset:
            rest = block[_after_line(block, offset - line) :]
            if rest:
                return rest
        line += ends
        last = block[-1]
    if offset > 1:
        count = line - 1 if last == "\n" else line
        raise ToolError(f"offset {offset} is past the end: the file has {count} lines.")
    return ""


def _after_line(text: str, number: int) -> int:
    position = 0
    for _ in range(number):
        position = text.index("\n", position) + 1
    return position
