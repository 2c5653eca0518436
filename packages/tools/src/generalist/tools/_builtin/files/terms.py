"""What the work of a file tool is given besides its arguments, and what it hands back.

Both are plain data, because the work may be done by a process inside the sandbox.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias


class Terms(NamedTuple):
    hidden: str = ""
    """A regular expression for the absolute paths that `[policy] hide` covers."""
    denied: str = ""
    """The same for the deny rules that apply to this tool."""
    expected: str = ""
    """The version of the file that the model last saw, if it has seen one."""


class Outcome(NamedTuple):
    value: object
    remarks: list[str]
    version: str = ""
    """The version of the file that the model knows now, if the call has changed that."""


Work: TypeAlias = Callable[[Terms], Outcome]
