"""Whose profile, which project and which scope a command works in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from generalist.archive import FileArchive, Scope
from generalist.cli._arguments import Options
from generalist.cli._config.profile import Environment, Profile, read_user_file
from generalist.core import ConfigError, Redactor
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


_NOTE_NAMES = ("agents.md", "claude.md")


def working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise ConfigError("The current directory no longer exists. Change to another.") from None


def project_root(cwd: Path) -> Path:
    """The root of the Git worktree that `cwd` is in, or else `cwd`."""
    return next((folder for folder in (cwd, *cwd.parents) if _is_worktree(folder)), cwd)


def read_notes(
    root: Path, cwd: Path, is_hidden: Callable[[Path], bool], warn: Callable[[str], None]
) -> dict[Path, str]:
    """`AGENTS.md`, or else `CLAUDE.md`, from each folder from the root down to `cwd`."""
    notes = {}
    for folder in reversed([f for f in (cwd, *cwd.parents) if f.is_relative_to(root)]):
        for path in _note_files(folder):
            try:
                if text := _read_note(path, is_hidden):
                    notes[path] = text
                    break
            except ConfigError as error:
                warn(f"{error} Going on without it.")
    return notes


def _is_worktree(folder: Path) -> bool:
    try:
        return (folder / ".git").is_file() or (folder / ".git" / "HEAD").is_file()
    except OSError:
        return False


def _note_files(folder: Path) -> list[Path]:
    try:
        paths = [path for path in folder.iterdir() if path.name.lower() in _NOTE_NAMES]
    except OSError:
        return []
    return sorted(paths, key=lambda path: (path.name.lower(), path.name))


def _read_note(path: Path, is_hidden: Callable[[Path], bool]) -> str:
    text = read_user_file(path).strip()
    # A cloned repository could otherwise have any private file sent to the model, unasked.
    if text and path.resolve().suffix.lower() != ".md":
        raise ConfigError(f"{path} is a link to something other than a Markdown file.")
    # Nor may a link that was made inside the sandbox fetch what the sandbox hides.
    if text and path.is_symlink() and is_hidden(path.resolve()):
        raise ConfigError(f"{path} is a link to a file that is hidden from the agent.")
    return text
