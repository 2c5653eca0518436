"""One lesson."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from generalist.core._internal import one_line

Kind: TypeAlias = Literal["note", "subagent"]

_NAME = re.compile(r"\w[\w-]{0,39}")
_COMMANDS = ("history", "rollback", "remove")
_LONGEST_TEXT = {"note": 1_000, "subagent": 4_000}
_MOST_TOOLS = 50
_LONGEST_WORD = 200


@dataclass(frozen=True)
class Lesson:
    """A note for the system prompt, or a subagent's role. A bad one raises `ValueError`."""

    name: str
    kind: Kind
    text: str
    tools: list[str] | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name) or self.name != self.name.lower():
            raise ValueError(
                f"{one_line(self.name, 60)!r} is no name for a lesson: use up to 40 small letters, "
                "digits and hyphens, as in run-tests"
            )
        if self.name in _COMMANDS:
            raise ValueError(f"/lessons {self.name} is a command, so choose another name")
        if self.kind not in _LONGEST_TEXT:
            raise ValueError("a lesson's kind is note or subagent")
        if not _is_text(self.text, most := _LONGEST_TEXT[self.kind]):
            raise ValueError(f"a {self.kind}'s text takes 1 to {most:,} characters")
        if self.kind == "note" and (self.tools is not None or self.model is not None):
            raise ValueError('tools and a model are only for kind="subagent"')
        if self.tools is not None and not (
            isinstance(self.tools, list)
            and len(self.tools) <= _MOST_TOOLS
            and all(_is_text(name, _LONGEST_WORD) for name in self.tools)
        ):
            raise ValueError(f"tools is a list of at most {_MOST_TOOLS} names")
        if self.model is not None and not _is_text(self.model, _LONGEST_WORD):
            raise ValueError('a model is "MODEL" or "PROVIDER MODEL"')


def _is_text(value: object, most: int) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= most
