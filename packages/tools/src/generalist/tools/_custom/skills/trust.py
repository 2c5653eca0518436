"""The projects whose own skills the user lets the agent read."""

from dataclasses import dataclass
from pathlib import Path

from generalist.core import ConfigError, ToolError
from generalist.host.ledger import Ledger
from generalist.tools._custom.instruction_files import real_path


@dataclass(frozen=True)
class _Trusted:
    uri: str
    """Unlike a path, this can be stored whatever bytes the folder's name has."""


class Trust:
    """Of exactly this project: not of those inside it. Every failure is a `ConfigError`."""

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
        try:
            self._ledger.change(lambda rows: [r for r in rows if r != row] + [row] * given)
        except ToolError as error:
            raise ConfigError(str(error)) from None

    def _row(self) -> _Trusted:
        return _Trusted(real_path(self._root).as_uri())
