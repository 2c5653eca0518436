"""The quotes and list items that a line stands inside."""

import re
from typing import NamedTuple

RULE = re.compile(r" *([-*_])(?: *\1){2,} *")
_QUOTE = re.compile(" {0,3}> ?")
_ITEM = re.compile(r"( *)([-*+]|\d{1,9}[.)])(?: {1,3}(?! )| |$)(?:\[([ xX])\] )?")
_DEEPEST = 12


class Container(NamedTuple):
    first: str
    """Its margin on the first line."""
    rest: str
    least_indent: int = 0
    """How far a line must be indented to stay in a list item. It is 0 for a quote."""
    indent: int = 0


def stay_in(containers: tuple[Container, ...], text: str, *, fenced: bool) -> tuple[int, str]:
    """How many of the containers the line continues, and the line without their marks."""
    for depth, container in enumerate(containers):
        if container.least_indent:
            spaces = len(text) - len(text.lstrip(" "))
            # Models often leave the code in a list item unindented.
            if spaces < min(container.least_indent, len(text)) and not fenced:
                return depth, text
            text = text[min(spaces, container.indent) :]
        elif quote := _QUOTE.match(text):
            text = text[quote.end() :]
        else:
            return depth, text
    return len(containers), text


def enter(containers: tuple[Container, ...], text: str) -> tuple[tuple[Container, ...], str]:
    """Add the containers that the line opens, and take their marks off it."""
    while len(containers) < _DEEPEST:
        if match := _QUOTE.match(text):
            containers += (Container("│ ", "│ "),)
        elif (match := _ITEM.match(text)) and not RULE.fullmatch(text):
            containers += (_item(match, nested=any(c.least_indent for c in containers)),)
        else:
            break
        text = text[match.end() :]
    return containers, text


def _item(match: re.Match[str], *, nested: bool) -> Container:
    spaces, mark, task = match.groups()
    box = "" if task is None else "☐ " if task == " " else "☑ "
    first = f"{mark} {box}" if mark[0].isdigit() else box or ("◦ " if nested else "• ")
    indent = match.end() - (4 if box else 0)
    return Container(first, " " * len(first), len(spaces) + 2, indent)
