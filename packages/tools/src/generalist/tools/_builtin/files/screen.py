"""Keeping the file tools away from the paths that the user has hidden or denied."""

import re
from pathlib import Path

from generalist.core import ToolContext, ToolError, ToolSpec

_NOTHING = "(?!)"
_LEFT_OUT = "Paths that the user's rules hide or deny were left out."


def denied_paths(context: ToolContext, spec: ToolSpec) -> str:
    """What the rules deny to a tool. A context that a program made itself has no rules."""
    gate = getattr(context, "gate", None)
    return str(gate.rules.denied_paths(spec)) if gate else ""


class Screen:
    """`hidden` and `denied` are regular expressions for absolute paths, or empty for none."""

    def __init__(self, hidden: str = "", denied: str = "") -> None:
        self._hidden = re.compile(hidden or _NOTHING)
        self._denied = re.compile(denied or _NOTHING)
        self._has_left_out = False

    @property
    def remarks(self) -> list[str]:
        """What to tell a model, so that it does not take a screened result for the whole."""
        return [_LEFT_OUT] if self._has_left_out else []

    def lets_through(self, path: str | Path) -> bool:
        if self._hidden.match(str(path)) or self._denied.match(str(path)):
            self._has_left_out = True
            return False
        return True

    def check(self, path: str | Path, named: str) -> None:
        """Raise `ToolError` if `path`, which the model called `named`, is not to be used."""
        if self._hidden.match(str(path)):
            raise ToolError(f"[policy] hide covers {named}. Do without it, or ask the user.")
        if self._denied.match(str(path)):
            raise ToolError(f"A deny rule covers {named}. Do without it, or ask the user.")
