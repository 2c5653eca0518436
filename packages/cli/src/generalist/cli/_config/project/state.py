"""A project's files together with the user's answers: what holds, and what waits for trust."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from generalist.cli._config.profile import Profile
from generalist.cli._config.project.files import RESTRICTIONS, ProjectFiles, read_project_files
from generalist.cli._config.project.grants import Grant
from generalist.cli._config.project.texts import ProjectText, find_texts, list_texts
from generalist.core import ConfigError
from generalist.core._internal import reveal
from generalist.host.paths import real
from generalist.host.repository import linked_worktrees, repository_of
from generalist.host.trust import SettingsTrust, Trust, TrustAnswers

_REMOVED = "your last trust"
_VETOES = "hooks.before_tool"
_OTHER_FILES = "- Run what those commands find by themselves, such as tests, even if it changes."


@dataclass(frozen=True)
class Project:
    """One reading of a project's files. `trust` stores this reading, whatever they say by then.

    Each grant is trusted by itself, so to remove one asks nothing, and to change one leaves the
    others in force. Methods that read or store block, and those that store raise `ConfigError`.
    """

    profile: Profile
    root: Path
    keys: Collection[str]
    """The variables that hold our own keys."""
    files: ProjectFiles = field(default_factory=ProjectFiles)
    answers: TrustAnswers = field(default_factory=TrustAnswers)
    texts_are_trusted: bool = False
    trust_problem: str = ""
    """Why the user's answers could not be read, so that nothing is trusted."""

    @classmethod
    def read(cls, profile: Profile, root: Path, keys: Collection[str]) -> "Project":
        project = cls(profile, root, keys)
        if not project._is_home():
            project = replace(project, files=read_project_files(root, keys))
        return project.with_latest_answers()

    def read_again(self) -> "Project":
        return self.read(self.profile, self.root, self.keys)

    def with_latest_answers(self) -> "Project":
        try:
            answers = self._store().read()
            texts_are_trusted = Trust(self.profile.folder, self.root).is_given()
        except ConfigError as error:
            return Project(self.profile, self.root, self.keys, self.files, trust_problem=str(error))
        return replace(self, answers=answers, texts_are_trusted=texts_are_trusted, trust_problem="")

    @cached_property
    def texts(self) -> list[ProjectText]:
        return [] if self._is_home() else find_texts(self.root)

    def trusted(self, kind: str = "") -> list[Grant]:
        """What is in force, or only that of one kind."""
        grants = [each for each in self.files.grants if self.was_trusted(each)]
        vetoes = {each.digest for each in grants if each.can_veto}
        if not vetoes.issuperset(self.answers.restrictions.get(_VETOES, ())):
            # The user loosened the policy with a hook on guard, and that is gone or has changed.
            grants = [each for each in grants if not each.kind.startswith("policy.")]
        return [each for each in grants if kind in ("", each.kind)]

    def was_trusted(self, grant: Grant) -> bool:
        return grant.digest in self.answers.granted

    def restrictions(self) -> dict[str, dict[str, str]]:
        """For each setting, the values that hold and where each is from.

        One that was there at the user's yes holds until their next, since to remove it loosens.
        """
        return {
            name: dict.fromkeys(self.answers.restrictions.get(name, ()), _REMOVED)
            | self.files.restrictions.get(name, {})
            for name in RESTRICTIONS
        }

    def waiting(self) -> list[Grant]:
        """All that runs or loosens, and is not trusted."""
        granted = {each.digest for each in self.trusted()}
        lifted = [
            Grant(f"lift {name}", value, "the removal of a rule", f"Drop from {name}")
            for name, values in self.restrictions().items()
            for value, file in values.items()
            if file == _REMOVED
        ]
        return [each for each in self.files.grants if each.digest not in granted] + lifted

    def waiting_texts(self) -> list[ProjectText]:
        return [] if self.texts_are_trusted else self.texts

    def deserves_question(self) -> bool:
        """Whether anything waits that the user has not said no to."""
        return not self.trust_problem and not self._waiting_digests() <= set(self.answers.declined)

    def notice(self) -> str:
        """One line on what is not loaded for lack of trust, or an empty text."""
        parts = dict.fromkeys(f"{text.kind}s" for text in self.waiting_texts())
        parts |= dict.fromkeys(grant.file for grant in self.waiting())
        if not parts:
            return ""
        return (
            f"Not loaded from this project until you trust it: {', '.join(parts)}. "
            "/trust or `generalist trust` shows what that would allow."
        )

    def faults(self) -> list[str]:
        faults = [f"{each.file}: {each.reason}" for each in self.files.passed_over if each.is_fault]
        return [*faults, self.trust_problem] if self.trust_problem else faults

    def describe_request(self) -> str:
        """Exactly what `trust` would add."""
        paragraphs = [reveal(f"Trusting {self.root} would let it:")]
        paragraphs += (f"- {grant.describe()}" for grant in self.waiting())
        if any(grant.scripts for grant in self.waiting()):
            paragraphs.append(_OTHER_FILES)
        if not self.texts_are_trusted:
            texts = "- Load its own skills, commands and roles, now and as they change."
            paragraphs.append("\n  ".join([texts, *list_texts(self.texts)]))
        return "\n".join(paragraphs)

    def describe_trust(self) -> str:
        """What is trusted now."""
        lines = [reveal(f"{self.root} is trusted."), *list_texts(self.texts)]
        lines += (f"- {grant.describe()}" for grant in self.trusted())
        return "\n".join(lines)

    def trust(self) -> "Project":
        """Store a yes to all of this reading."""
        grants = self.files.grants
        restrictions = {name: list(values) for name, values in self.files.restrictions.items()}
        if vetoes := [grant.digest for grant in grants if grant.can_veto]:
            restrictions[_VETOES] = vetoes
        granted = [grant.digest for grant in grants]
        elsewhere = self._digests_of_other_worktrees().difference(granted)

        def with_yes(old: TrustAnswers) -> TrustAnswers:
            return TrustAnswers(
                granted + [digest for digest in old.granted if digest in elsewhere],
                [digest for digest in old.declined if digest in elsewhere],
                restrictions,
            )

        self._store().change(with_yes)
        return self.trust_texts()

    def trust_texts(self) -> "Project":
        Trust(self.profile.folder, self.root).set(True)
        return self.with_latest_answers()

    def decline(self) -> "Project":
        """Store a no to what is waiting, so that no start asks until some of that changes."""
        waiting = self._waiting_digests()
        elsewhere = self._digests_of_other_worktrees()

        def with_no(old: TrustAnswers) -> TrustAnswers:
            return replace(old, declined=sorted(waiting | elsewhere.intersection(old.declined)))

        self._store().change(with_no)
        return self.with_latest_answers()

    def revoke(self) -> "Project":
        """Take back every yes. That counts as a no, or else the next start would ask at once."""
        # This comes first, since skills would still load if the other file proved to be damaged.
        Trust(self.profile.folder, self.root).set(False)
        self._store().change(lambda _: TrustAnswers())
        return self.with_latest_answers().decline()

    def _waiting_digests(self) -> set[str]:
        digests = {grant.digest for grant in self.waiting()}
        repository = repository_of(self.root)
        return digests | {text.digest(self.root, repository) for text in self.waiting_texts()}

    def _digests_of_other_worktrees(self) -> set[str]:
        """Their branches may have other settings, and an answer here must leave those alone."""
        repository = repository_of(self.root)
        digests: set[str] = set()
        for root in {repository, *linked_worktrees(repository)} - {real(self.root)}:
            other = self.read(self.profile, root, self.keys)
            digests.update(other._waiting_digests(), (each.digest for each in other.files.grants))
        return digests

    def _store(self) -> SettingsTrust:
        return SettingsTrust(self.profile.folder, self.root)

    def _is_home(self) -> bool:
        """There, the files with these names are the user's own."""
        homes = (self.profile.home, self.profile.default.home, Path("~").expanduser())
        return real(self.root) in map(real, homes)
