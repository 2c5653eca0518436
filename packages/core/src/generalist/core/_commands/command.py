"""What a command is."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypeAlias

from generalist.core._events import Event
from generalist.core._session.controls import Controls

Answer: TypeAlias = Event | str | None
"""What to show. A string is a notice."""


@dataclass(frozen=True, slots=True)
class Command:
    """One row of the catalogue that parsing, help, completion and the docs all read."""

    usage: str
    """Its words, then its argument in capitals, and in brackets if it may be left out."""
    summary: str
    run: Callable[[Controls, str], Awaitable[Answer]]
    _: KW_ONLY
    immediate: bool = False
    """It runs at once even during a turn. Others wait in the queue."""
    suggest: Callable[[Controls], Awaitable[Iterable[tuple[str, str]]]] | None = None
    """Values for its argument, each with a description."""

    @property
    def name(self) -> str:
        return " ".join(word for word in self.usage.split() if word.islower())

    @property
    def argument(self) -> str:
        return self.usage.removeprefix(self.name).strip()
