"""Reading text files, in bounded memory and without ever waiting on a pipe or device."""

import io
import os
import stat
from pathlib import Path

from generalist.core import Image, ToolError
from generalist.tools._files.text import BOM, Encoding, encoding_of, split_lines

MOST_TEXT = 32 * 2**20
_SAMPLE = 8_000
_BLOCK = 2**20


def require_regular(path: str | Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. Name a file; list_directory shows what is in it.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a regular file. Use bash.")


def open_bytes(path: str | Path) -> io.BufferedReader:
    # Merely opening a device can have effects, so look first.
    require_regular(path, os.stat(path))  # noqa: PTH116
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def open_text(path: str | Path) -> io.TextIOWrapper:
    """Open a file in its own encoding, with line ends left alone. Refuses a binary file."""
    file = open_bytes(path)
    try:
        start = os.pread(file.fileno(), _SAMPLE, 0)
        if not (encoding := encoding_of(start)):
            raise ToolError(f"{path} is a binary file. {_remedy(start)}")
        return io.TextIOWrapper(file, *encoding, newline="\n")
    except BaseException:
        file.close()
        raise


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


def read_whole(path: Path) -> tuple[str, Encoding]:
    """All of a file that is about to be changed."""
    with open_text(path) as file:
        if path.stat().st_size > MOST_TEXT:
            raise ToolError(f"{path} is over 32 MiB, too large to edit. Stream it in Python.")
        return file.read(), Encoding(file.encoding, str(file.errors))


def read_lines(path: Path, offset: int | None, limit: int | None) -> str:
    if offset is not None and offset < 1:
        raise ToolError(f"offset is a line number, and the first line is 1, not {offset}.")
    if limit is not None and limit < 1:
        raise ToolError(f"limit is a number of lines, and must be 1 or more, not {limit}.")
    with open_text(path) as file:
        text = _skip_to(file, offset or 1)
        ends = text.count("\n")
        blocks, size = [text], len(text)
        while size <= MOST_TEXT and not (limit and ends >= limit) and (block := file.read(_BLOCK)):
            blocks.append(block)
            size, ends = size + len(block), ends + block.count("\n")
    text = "".join(blocks)
    if limit and ends >= limit:
        text = text[: _after_line(text, limit)]
    if len(text) > MOST_TEXT:
        raise ToolError(
            f"That is over 32 MiB of {path}. Read fewer lines with offset and limit, or use grep."
        )
    return text


def numbered(text: str, first: int) -> str:
    """The text with each line's number before it, as `cat -n` shows it."""
    lines = split_lines(text.removeprefix(BOM))
    return "".join(f"{number:>6}\t{line}" for number, line in enumerate(lines, first))


def _skip_to(file: io.TextIOWrapper, offset: int) -> str:
    """Read as far as line `offset`, and return whatever was read from its start onwards."""
    line, last = 1, "\n"
    while block := file.read(_BLOCK):
        ends = block.count("\n")
        if line + ends >= offset and (rest := block[_after_line(block, offset - line) :]):
            return rest
        line, last = line + ends, block[-1]
    if offset > 1:
        count = line - (last == "\n")
        raise ToolError(f"offset {offset} is past the end: the file has {count} lines.")
    return ""


def _after_line(text: str, number: int) -> int:
    position = 0
    for _ in range(number):
        position = text.index("\n", position) + 1
    return position
