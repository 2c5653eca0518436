"""Where an agent has worked, so that it can be given the instructions for those places.

Several parts of this package see some of that: the bridge, the watcher of changes and the hooks on
calls. Each reports here. The record is a context variable, since subagents work side by side and
each must have its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_MOST_PATHS = 10_000
_MOST_COMMANDS = 200


@dataclass
class Visits:
    """What one agent has touched since its last request."""

    paths: dict[str, None] = field(default_factory=dict)
    """Each is absolute, or starts from the working directory."""
    commands: dict[tuple[str, str], None] = field(default_factory=dict)
    """The folder and the text of each shell command."""
    informed_of: dict[str, str] = field(default_factory=dict)
    """For each file of instructions that it has had, a path that brings that file again."""
    told: str = ""
    """The notes on instructions that its latest request held."""
    cleared: set[str] = field(default_factory=set)
    """The paths that it may change until its next request, having had their instructions."""
    was_held_back: bool = False
    """Whether a call since its latest request had to wait for instructions."""


CURRENT_VISITS: ContextVar[Visits | None] = ContextVar("visits", default=None)


def note_paths(paths: Iterable[str]) -> None:
    """The agent whose call is running has used these files or folders."""
    if visits := CURRENT_VISITS.get():
        for path in paths:
            if len(visits.paths) < _MOST_PATHS:
                visits.paths[path] = None


def note_command(folder: str, command: str) -> None:
    """The agent whose call is running has run a shell command in this folder."""
    visits = CURRENT_VISITS.get()
    if visits and len(visits.commands) < _MOST_COMMANDS:
        visits.commands[folder, command] = None


@contextmanager
def separate_visits() -> Iterator[None]:
    """Give the subagent that runs in this block a record of its own."""
    token = CURRENT_VISITS.set(Visits())
    try:
        yield
    finally:
        CURRENT_VISITS.reset(token)
