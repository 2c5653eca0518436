"""The hosts that the user always allows or denies in a project."""

from pathlib import Path

from generalist.core import StorageError, ToolError
from generalist.core._internal import record
from generalist.host.ledger import Ledger


@record
class _Answer:
    host: str
    answer: str

    def __post_init__(self) -> None:
        if self.answer not in ("allow", "deny"):
            raise ValueError("an answer is neither allow nor deny")


class StoredHostAnswers:
    """The gate's `ProjectHosts`, in a file of the profile that several terminals can share."""

    def __init__(self, path: Path) -> None:
        self._ledger = Ledger(path, _Answer, most_bytes=1_000_000)

    def read(self) -> dict[str, bool]:
        try:
            return {row.host: row.answer == "allow" for row in self._ledger.read()}
        except ToolError as error:
            raise StorageError(str(error)) from None

    def set(self, host: str, allowed: bool | None) -> None:
        added = [] if allowed is None else [_Answer(host, "allow" if allowed else "deny")]
        try:
            self._ledger.change(lambda rows: [row for row in rows if row.host != host] + added)
        except ToolError as error:
            raise StorageError(str(error)) from None

    def take_over(self, other: "StoredHostAnswers") -> None:
        """Add the other's answers, and remove its file. Where the two differ, a denial wins."""
        try:
            self._ledger.take_over(other._ledger, _merged)
        except ToolError as error:
            raise StorageError(str(error)) from None


def _merged(ours: list[_Answer], theirs: list[_Answer]) -> list[_Answer]:
    rows = dict.fromkeys([*ours, *theirs])
    return [row for row in rows if row.answer == "deny" or _Answer(row.host, "deny") not in rows]
