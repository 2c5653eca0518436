"""A Jupyter notebook as text for a model: its cells and their output, with no encoded images."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from generalist.core._text.shaping import clip

_LONGEST_OUTPUT = 2_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# The look-behind keeps a run that is too short from being tried again at each of its characters.
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}={0,2}")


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
