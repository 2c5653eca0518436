"""What the user trusts of each project: its skills, commands and roles, and its settings."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from generalist.core import ConfigError, ToolError
from generalist.core._internal import record
from generalist.host.ledger import Ledger
from generalist.host.locks import locked
from generalist.host.repository import repository_of


@record
class _Trusted:
    uri: str
    """Unlike a path, this can be stored whatever bytes the folder's name has."""


class Trust:
    """Whether the user trusts the project at `root`, as recorded in the profile's `trust.json`.

    It lets the project's skills, commands and roles load, however they change, since they allow no
    call. It covers every worktree of that repository, and not projects inside them. Every failure
    is a `ConfigError`.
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
        return _Trusted(repository_of(self._root).as_uri())


@record
class TrustAnswers:
    """What the user last said about one project's settings."""

    granted: list[str] = field(default_factory=list)
    """The digest of each thing that they were shown, and allowed."""
    declined: list[str] = field(default_factory=list)
    """The digest of each thing that they said no to."""
    restrictions: dict[str, list[str]] = field(default_factory=dict)
    """The project's limits at the time of their yes, by setting, such as `policy.deny`."""

    def __post_init__(self) -> None:
        if not isinstance(self.restrictions, dict):
            raise ValueError("an item's restrictions have the wrong type")
        for texts in (self.granted, self.declined, *self.restrictions.values()):
            if not (isinstance(texts, list) and all(isinstance(each, str) for each in texts)):
                raise ValueError("an item has something other than a list of strings")


@dataclass(frozen=True)
class _StoredAnswers(TrustAnswers):
    uri: str = ""


class SettingsTrust:
    """The user's answers about the settings of the project at `root`, in `trusted-settings.json`.

    They hold in every worktree of its repository. They are apart from `Trust`, which covers none
    of them. Every failure is a `ConfigError`.
    """

    def __init__(self, profile: Path, root: Path) -> None:
        self.path = profile / "trusted-settings.json"
        self._ledger = Ledger(self.path, _StoredAnswers, most_bytes=16_000_000)
        self._uri = repository_of(root).as_uri()

    def read(self) -> TrustAnswers:
        try:
            return self._own(self._ledger.read())
        except ToolError as error:
            raise ConfigError(str(error)) from None

    def change(self, edit: Callable[[TrustAnswers], TrustAnswers]) -> None:
        def edit_rows(rows: list[_StoredAnswers]) -> list[_StoredAnswers]:
            answers = edit(self._own(rows))
            others = [row for row in rows if row.uri != self._uri]
            if answers == TrustAnswers():
                return others
            return [*others, _StoredAnswers(**asdict(answers), uri=self._uri)]

        try:
            self._ledger.change(edit_rows)
        except ToolError as error:
            raise ConfigError(str(error)) from None

    def _own(self, rows: list[_StoredAnswers]) -> TrustAnswers:
        for row in rows:
            if row.uri == self._uri:
                return TrustAnswers(row.granted, row.declined, row.restrictions)
        return TrustAnswers()


def move_trust(profile: Path, worktrees: Sequence[Path], repository: Path) -> None:
    """Make the answers that are stored for single worktrees those of their repository.

    Where they differ, a no wins. Raises `ConfigError`.
    """
    texts = Trust(profile, repository)._ledger
    settings = SettingsTrust(profile, repository)._ledger
    uri = repository.as_uri()
    old = {worktree.as_uri() for worktree in worktrees}
    every = old | {uri}

    def merge_texts(rows: list[_Trusted]) -> list[_Trusted]:
        trusted = {row.uri for row in rows} & every
        declined = {row.uri for row in settings.read() if row.declined} & every
        if not (trusted | declined) & old:
            return rows
        others = [row for row in rows if row.uri not in every]
        if not trusted or not declined <= trusted:
            return others
        return [*others, *map(_Trusted, sorted(trusted | {uri}))]

    def merge_settings(rows: list[_StoredAnswers]) -> list[_StoredAnswers]:
        if not any(row.uri in old for row in rows):
            return rows
        others = [row for row in rows if row.uri not in every]
        return [*others, _merged([row for row in rows if row.uri in every], uri)]

    try:
        stored = {row.uri for row in texts.read()} | {row.uri for row in settings.read()}
        if not stored & old:
            return
        # A worktree that declined something, and is not trusted, has said no to the texts too.
        # So its row of trust goes last: a move that is cut short is then done again the same way.
        with locked(profile / "trust-move.lock"):
            texts.change(merge_texts)
            settings.change(merge_settings)
            texts.change(lambda rows: [row for row in rows if row.uri not in old])
    except ToolError as error:
        raise ConfigError(str(error)) from None
    except OSError as error:
        raise ConfigError(f"{profile} cannot be changed: {error.strerror}.") from None


def _merged(rows: Sequence[_StoredAnswers], uri: str) -> _StoredAnswers:
    declined = {digest for row in rows for digest in row.declined}
    granted = {digest for row in rows for digest in row.granted} - declined
    restrictions: dict[str, list[str]] = {}
    for row in rows:
        for name, values in row.restrictions.items():
            restrictions[name] = list(dict.fromkeys([*restrictions.get(name, ()), *values]))
    return _StoredAnswers(sorted(granted), sorted(declined), restrictions, uri)
