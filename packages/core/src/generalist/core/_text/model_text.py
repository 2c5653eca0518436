"""Text for a model to read: encodable, of bounded size, and in a form that it can use."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from generalist.core._lazy import lazy_regex

T = TypeVar("T")


def well_formed(value: T) -> T:
    """Replace lone surrogates in a string or JSON value. One would fail every later request."""
    if isinstance(value, str) and not value.isascii():
        # The round trip also joins a pair that arrived in two separate deltas.
        return cast(T, value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(value, dict):
        return cast(T, {well_formed(key): well_formed(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [well_formed(item) for item in value])
    return value


def clip(text: str, limit: int) -> str:
    """Keep both ends of a text that is over `limit` characters, and say which lines are missing."""
    if len(text) <= limit:
        return text
    excerpt = TextExcerpt(limit, start_share=2 / 3)
    excerpt.add(text)
    return excerpt.text(limit)


class TextExcerpt:
    """The start and the end of a text that arrives in pieces, for up to `limit` characters."""

    def __init__(self, limit: int, *, start_share: float = 0.5) -> None:
        self.length = 0
        """How many characters have been added in all."""
        self._limit = limit
        self._start_share = start_share
        self._line_ends = 0
        self._first_pieces: list[str] = []
        self._last_pieces: deque[str] = deque()
        self._last_length = 0

    def add(self, text: str) -> None:
        if not text:
            return
        if self.length < self._limit * self._start_share:
            self._first_pieces.append(text[: self._limit])
        self.length += len(text)
        self._line_ends += text.count("\n")
        self._last_pieces.append(text)
        self._last_length += len(text)
        while self._last_length - len(self._last_pieces[0]) > self._limit:
            self._last_length -= len(self._last_pieces.popleft())

    def ending(self, length: int) -> str:
        """The last `length` characters."""
        pieces = []
        for piece in reversed(self._last_pieces):
            if length <= 0:
                break
            pieces.append(piece[-length:])
            length -= len(piece)
        return "".join(reversed(pieces))

    def text(self, room: int, note: str = "") -> str:
        """The whole if it fits in `room` characters, or else both ends around a line on the gap.

        That line gives the missing lines by number, and then `note`. The cuts are at line ends,
        unless a long line would then waste more than half of the room.
        """
        if self.length <= room:
            return self.ending(self.length)
        lines = self._line_ends
        if self.ending(1) != "\n":
            lines += 1
        longest_gap = _gap(self.length, max(lines - 1, 1), lines, lines, note)
        kept = max(room - len(longest_gap) - 1, 0)
        start_room = int(kept * self._start_share)
        start = _to_line_end("".join(self._first_pieces)[:start_room])
        end = _from_line_start(self.ending(kept - start_room + 1))
        first = start.count("\n") + 1
        last = self._line_ends - end.count("\n")
        if self.ending(len(end) + 1)[0] != "\n":  # The gap ends in the middle of a line.
            last += 1
        gap = _gap(self.length - len(start) - len(end), first, last, lines, note)
        return start + ("" if start.endswith("\n") else "\n") + gap + end


def _to_line_end(start: str) -> str:
    cut = start.rfind("\n") + 1
    return start[:cut] if cut * 2 >= len(start) else start


def _from_line_start(end: str) -> str:
    """The first character of `end` is always dropped. It tells whether a line starts after it."""
    cut = end.find("\n") + 1
    return end[cut:] if 0 < cut * 2 <= len(end) else end[1:]


def _gap(count: int, first: int, last: int, lines: int, note: str) -> str:
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    place = f": {where} of {lines}" if lines > 1 else ""
    after = f". {note}" if note else ""
    return f"[... {count:,} characters left out{place}{after} ...]\n"


def in_fence(text: str, language: str) -> str:
    """A Markdown code block that holds `text` whole."""
    fence = "`" * max((len(run) + 1 for run in re.findall(r"`{3,}", text)), default=3)
    return f"{fence}{language}\n{text}\n{fence}"


def today() -> str:
    """The date, as a model is told it."""
    return time.strftime("Today is %A, %Y-%m-%d.")


# A Jupyter notebook is given as its cells and their output, with no encoded images.
_LONGEST_OUTPUT = 2_000
_COLOUR = lazy_regex(r"\x1b\[[0-9;]*[A-Za-z]")
# The look-behind keeps a run that is too short from being tried again at each of its characters.
_BASE64 = lazy_regex(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}={0,2}")


def notebook_text(text: str, mask: Callable[[str], str]) -> str:
    """The cells of the notebook whose JSON is `text`, or that JSON if it is damaged.

    `mask` hides secrets. It is applied before an output is shortened, which could cut one in two.
    """
    try:
        notebook = json.loads(text)
        # Up to version 3 of the format, the cells were inside a worksheet.
        cells = notebook.get("worksheets", [notebook])[0]["cells"]
        described = [_cell(index, cell, mask) for index, cell in enumerate(cells)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return _without_base64(text)
    heading = "[The notebook's cells, counted from 0. The file itself is JSON.]"
    return "\n\n".join([heading, *described])


def _cell(index: int, cell: dict[str, Any], mask: Callable[[str], str]) -> str:
    source = _without_base64("".join(cell.get("source") or cell.get("input") or ""))
    lines = [f"[Cell {index}: {cell['cell_type']}]", source.rstrip("\n")]
    output = "".join(part for item in cell.get("outputs") or () for part in _output(item))
    if output.strip():
        plain = mask(_without_base64(_COLOUR.sub("", output)))
        lines += ["[Output]", clip(plain.rstrip("\n"), _LONGEST_OUTPUT)]
    return "\n".join(lines)


def _output(output: dict[str, Any]) -> Iterator[str]:
    if "ename" in output:
        yield f"{output['ename']}: {output.get('evalue', '')}\n"
    yield "".join(output.get("text", ""))
    data = output.get("data", {})
    text_type = next((kind for kind in ("text/markdown", "text/plain") if kind in data), None)
    if text_type:
        yield "".join(data[text_type]) + "\n"
    for kind in data:
        if kind.startswith("image/") or not text_type:
            yield f"[{kind} left out]\n"


def _without_base64(text: str) -> str:
    return _BASE64.sub("[base64 left out]", text)
