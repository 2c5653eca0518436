"""Pasted text is never a command: only a `!` or a `/` that was typed begins one.

In a draft, a stand-in takes the place of each pasted character that could begin a command. So
its origin follows it through every edit, cut and undo, with nothing to keep in step.
"""

from generalist.core import as_prompt

_SPECIAL = "!/\\"
# Unicode keeps these noncharacters for a program's own use.
_STAND_INS = "\ufdd0\ufdd1\ufdd2"


def mark_pasted(text: str) -> str:
    """What to put in a draft for this paste. It has the same length."""
    for character, stand_in in zip(_SPECIAL, _STAND_INS, strict=True):
        text = text.replace(character, stand_in)
    return text


def unmarked(draft: str) -> str:
    """A draft, or a part of one, as the user is shown it."""
    for character, stand_in in zip(_SPECIAL, _STAND_INS, strict=True):
        draft = draft.replace(stand_in, character)
    return draft


def line_of(draft: str) -> str:
    """What to submit or store for a draft. A backslash keeps a paste from being a command."""
    if draft.lstrip().startswith(tuple(_STAND_INS)):
        return as_prompt(unmarked(draft).lstrip("\n"))
    return unmarked(draft)
