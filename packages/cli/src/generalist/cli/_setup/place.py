"""Whose profile, which project and which scope a command works in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from generalist.archive import FileArchive, Scope
from generalist.cli._arguments import Options
from generalist.cli._setup.profile import Environment, Profile
from generalist.cli._setup.project import project_root, working_directory
from generalist.core import Redactor
from generalist.tools import GitCheckpoints, ProjectSecrets, Sandbox, Surroundings


@dataclass(frozen=True)
class Place:
    profile: Profile
    cwd: Path
    root: Path
    archive: FileArchive
    scope: Scope

    @classmethod
    def find(
        cls, options: Options, warn: Callable[[str], None], cwd: Path | None = None
    ) -> "Place":
        profile = Profile.find()
        cwd = cwd or working_directory()
        # A sender's folder is its own project, even if the home directory is a Git worktree.
        is_a_senders = cwd.parent == (profile.folder / "gateway/senders").resolve()
        root = cwd if is_a_senders else project_root(cwd)
        scope = Scope.shared() if options.shared_scope else Scope.project(root)
        return cls(
            profile, cwd, root, FileArchive(profile.folder / "history", scope, warn=warn), scope
        )

    @property
    def desk(self) -> Path:
        return self.profile.folder / "desk" / self.scope.id

    def within(
        self, scope: Scope, warn: Callable[[str], None], *, unattended: bool = False
    ) -> "Place":
        archive = FileArchive(
            self.profile.folder / "history", scope, warn=warn, unattended=unattended
        )
        return replace(self, archive=archive, scope=scope)

    def surroundings(
        self, environment: Environment, sandbox: Sandbox | None = None
    ) -> Surroundings:
        return Surroundings(
            self.cwd,
            self.profile.folder,
            self.desk,
            environment.for_children,
            environment.merged,
            sandbox,
        )

    def sandbox(self, hide: Sequence[str], skills: Sequence[Path] = ()) -> Sandbox:
        folder = self.profile.folder
        readable = [*skills, folder / "overlays"]
        # The default profile holds every named one, with its keys.
        private = [folder, self.profile.env_file, Path("~", folder.name).expanduser()]
        return Sandbox(self.root, private=private, readable=readable, hide=hide)

    def secrets(
        self, environment: Environment, sandbox: Sandbox | None = None
    ) -> tuple[Redactor, ProjectSecrets]:
        """A redactor for all that is secret here, and what keeps it up to date."""
        redactor = Redactor(environment.secrets)
        project = ProjectSecrets(self.root, self.cwd, redactor, sandbox)
        project.read_nearby()
        return redactor, project

    def checkpoints(self) -> GitCheckpoints:
        """They belong to the project's files, whichever scope the conversation is in."""
        store = self.profile.folder / "checkpoints" / Scope.project(self.root).id
        return GitCheckpoints(self.root, store)
