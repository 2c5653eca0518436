"""What stands for a skill's folder and its arguments, in its body."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

FOLDER = re.compile(r"\$\{(?:CLAUDE_)?SKILL_DIR\}|\{baseDir\}")

_PLACEHOLDER = re.compile(
    rf"(?P<folder>{FOLDER.pattern})"
    r"|\$ARGUMENTS(?:\[(?P<index>\d{1,3})\]|\b)"
    r"|(?<![\\$])\$(?P<short>\d{1,2})(?!\w|[.,]\d)"
)
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_CODE = re.compile(
    r"^[ \t>]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:\n[ \t>]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?<!`)(?P<ticks>`{1,3})(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE | re.DOTALL,
)


def fill(body: str, folder: Path, arguments: str) -> str:
    """In code, and past the last argument, `$1` is left alone: it is the shell's, or a price."""
    words = ["".join(groups) for groups in _WORD.findall(arguments)]

    def filled(is_code: bool, match: re.Match[str]) -> str:
        if match["folder"]:
            return str(folder)
        if short := match["short"]:
            return match[0] if is_code or int(short) >= len(words) else words[int(short)]
        if index := match["index"]:
            return "".join(words[int(index) :][:1]) if words else match[0]
        return arguments

    pieces = _pieces(body)
    return "".join(_PLACEHOLDER.sub(partial(filled, is_code), text) for text, is_code in pieces)


def _pieces(body: str) -> Iterator[tuple[str, bool]]:
    """Prose and code by turns, each with whether it is code."""
    end = 0
    for code in _CODE.finditer(body):
        yield body[end : code.start()], False
        yield code[0], True
        end = code.end()
    yield body[end:], False
