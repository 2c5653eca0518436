"""What one conversation needs from storage. Every failure is a `StorageError`."""

from typing import Protocol

from generalist.core._log.entries import Entry
from generalist.core._messages import ToolResult
from generalist.core._text.display import one_line

TITLE_WIDTH = 72


def as_title(prompt: str) -> str:
    """What a conversation that begins with this prompt is called, until the user names it."""
    return one_line(prompt, TITLE_WIDTH)


class Journal(Protocol):
    """The stored log of one conversation, which only this process may write."""

    @property
    def id(self) -> str: ...

    @property
    def stored(self) -> bool:
        """Whether it exists, or is about to. A conversation with nothing in it leaves no trace."""
        ...

    @property
    def behind(self) -> bool:
        """Whether `flush` has anything to wait for."""
        ...

    def append(self, entry: Entry) -> None:
        """Start to write an entry. This never blocks and never raises."""
        ...

    @property
    def left_partial(self) -> ToolResult | None:
        """The last partial result of the call that was running at a crash."""
        ...

    def save_partial(self, result: ToolResult) -> None:
        """Keep what a running call's result would be after a crash. It is as `append`, unsynced."""
        ...

    async def flush(self) -> None:
        """Wait until all that was appended is on disk. After a failure, it can be tried again."""
        ...

    async def aclose(self, *, recover: bool = False) -> None:
        """Flush and let go. With `recover`, `Archive.recover` will offer this conversation."""
        ...
