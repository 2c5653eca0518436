"""What can be told from a call's arguments about the files that it uses."""

import re
from collections.abc import Iterator

from generalist.core import ToolCall

_WORD = re.compile(r"[\w.~/@+-]{1,300}")
_MOST_CHARACTERS = 100_000
_SHELL_TARGET = (
    r"""(?:>\|?|\btee(?: -\w+)*\s)[ \t]*(?:"([^"\n]{1,300})"|'([^'\n]{1,300})'|([\w.~/@+-]+))"""
)
_PYTHON_TARGET = (
    r"""\bopen\(\s*["']([^"'\n]{1,300})["']\s*,\s*(?:mode\s*=\s*)?["'][wa]"""
    r"""|\bPath\(\s*["']([^"'\n]{1,300})["']\s*\)\.write_(?:text|bytes)\("""
)
# The text that an edit looks for is not written, but one with a mask in it can never be found.
_TEXTS = ("content", "old", "new", "diff", "command", "code")


def text_of(call: ToolCall) -> str:
    return "\n".join(value for value in call.arguments.values() if isinstance(value, str))


def written_text(call: ToolCall) -> str:
    values = (call.arguments.get(name) for name in _TEXTS)
    return "\n".join(value for value in values if isinstance(value, str))


def possible_paths(text: str) -> list[str]:
    words = _WORD.findall(text, 0, _MOST_CHARACTERS)
    return list(dict.fromkeys(word.lstrip("@").rstrip(".") for word in words))


def plain_targets(call: ToolCall) -> Iterator[str]:
    """The files that a call plainly writes. Those that it works out as it runs are not known."""
    arguments = call.arguments
    if isinstance(path := arguments.get("path"), str):
        yield path
    if isinstance(command := arguments.get("command"), str) and not _moves(command):
        folder = arguments.get("cwd", ".")
        for groups in re.findall(_SHELL_TARGET, command):
            name = "".join(groups)
            yield name if name.startswith(("/", "~")) else f"{folder}/{name}"
    if isinstance(code := arguments.get("code"), str) and not _moves(code):
        yield from map("".join, re.findall(_PYTHON_TARGET, code))


def _moves(program: str) -> bool:
    """After a change of folder, a name may mean another file than it seems to."""
    return bool(re.search(r"\b(cd|pushd|chdir)\b", program))
