"""The projects whose own skills the user lets the agent read."""

from dataclasses import dataclass
from pathlib import Path

from generalist.core import ConfigError, ToolError
from generalist.host.ledger import Ledger
from generalist.host.paths import real


@dataclass(frozen=True)
class _Trusted:
    uri: str
    """Unlike a path, this can be stored whatever bytes the folder's name has."""


class Trust:
    """Whether the user trusts the project at `root`, as recorded in the profile's `trust.json`.

    Trust covers exactly that folder, and not projects inside it. Every failure is a `ConfigError`.
    """

    def __init__(self, profile: Path, root: Path) -> None:
        self.path = profile / "trust.json"
        self._ledger = Ledger(self.path, _Trusted, most_bytes=4_000_000)
        self._root = root

    def is_given(self) -> bool:
        try:
            return self._row() in self._ledger.read()
        except ToolError as error:
            raise ConfigError(str(error)) from None

    def set(self, given: bool) -> None:
        row = self._row()

        def edit(rows: list[_Trusted]) -> list[_Trusted]:
            others = [other for other in rows if other != row]
            return [*others, row] if given else others

        try:
            self._ledger.change(edit)
        except ToolError as error:
            raise ConfigError(str(error)) from None

    def _row(self) -> _Trusted:
        return _Trusted(real(self._root).as_uri())
