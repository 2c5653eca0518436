"""What nearly every command starts from: where it works, its variables and its settings."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from generalist.archive import FileArchive, Memory, MemorySettings, Scope
from generalist.cli._config.options import Options
from generalist.cli._config.profile import Environment, Profile
from generalist.cli._config.project.state import Project
from generalist.cli._config.settings import Config, Warn, load_config
from generalist.cli._wiring.migration import desk_of, move_to_repository
from generalist.cli._wiring.secrets import SessionSecrets
from generalist.core import ConfigError, Redactor
from generalist.core._internal import POLICIES, PolicySettings, record
from generalist.gateway import SessionSettings
from generalist.host.denials import Denials
from generalist.host.git_folders import find_worktree
from generalist.host.paths import real
from generalist.host.repository import repository_of, unconfirmed_repository
from generalist.host.sandbox.layout import why_too_wide
from generalist.host.sandbox.network.answers import StoredHostAnswers
from generalist.host.writable import note_writable
from generalist.tools import GitCheckpoints, Sandbox, Surroundings
from generalist.tools._internal import Instructions, Skills, SkillSettings, find_configured


@record
class ProjectLocation:
    """Whose profile, which project and which scope a command works in.

    Finding it reads no settings, so it is there even when they are broken. `root` is the top of
    the Git worktree that `cwd` is in, or else `cwd`. `archive` has the scope's conversations.
    `repository` is the same for all the worktrees of one: see `repository_of`.
    """

    profile: Profile
    cwd: Path
    root: Path
    archive: FileArchive
    scope: Scope
    repository: Path

    @classmethod
    def find(cls, options: Options, warn: Warn, cwd: Path | None = None) -> "ProjectLocation":
        profile = Profile.find()
        cwd = cwd or _working_directory()
        # A chat sender's folder is its own project, even if the home is a Git worktree.
        worktree = None if _is_private_folder(profile, cwd) else find_worktree(cwd)
        root = worktree or cwd
        history = profile.folder / "history"
        scope = Scope.shared() if options.shared_scope else Scope.project(root, history)
        archive = FileArchive(history, scope, warn=warn)
        repository = repository_of(root)
        move_to_repository(profile.folder, repository, warn)
        return cls(profile, cwd, root, archive, scope, repository)

    @property
    def is_private_folder(self) -> bool:
        """Whether it is that of a chat sender, in which their chats and their jobs work."""
        return _is_private_folder(self.profile, self.cwd)

    @property
    def scope_folder(self) -> Path:
        """Where the scope's to-do list is kept, and all else that is a task's own."""
        return self.profile.folder / "desk" / self.scope.id

    @property
    def repository_folder(self) -> Path:
        """Where notes, lessons and denials are kept. A chat and `--global` have their own."""
        if self.scope.id != self._project_id:
            return self.scope_folder
        return desk_of(self.profile.folder, self.repository)

    @property
    def _project_id(self) -> str:
        return Scope.project(self.root, self.profile.folder / "history").id

    def within(self, scope: Scope, warn: Warn, *, unattended: bool = False) -> "ProjectLocation":
        """The same project, with its conversations in another scope."""
        history = self.profile.folder / "history"
        archive = FileArchive(history, scope, warn=warn, unattended=unattended)
        return replace(self, archive=archive, scope=scope)

    def surroundings(
        self, environment: Environment, sandbox: Sandbox | None = None
    ) -> Surroundings:
        return Surroundings(
            self.cwd,
            self.profile.folder,
            self.scope_folder,
            environment.for_children,
            environment.merged,
            sandbox,
            self.repository_folder,
        )

    def sandbox(
        self,
        hide: Sequence[str],
        skills: Sequence[Path] = (),
        folders: Sequence[Path] = (),
        *,
        hosts: Sequence[str] = (),
    ) -> Sandbox:
        folder = self.profile.folder
        readable = [*skills, folder / "overlays"]
        # The default profile holds every named one, with its keys.
        private = [folder, self.profile.env_file, Path("~", folder.name).expanduser()]
        sandbox = Sandbox(
            self.root,
            private=private,
            readable=readable,
            hide=hide,
            hosts=hosts,
            folders=folders,
            cache=self.sandbox_cache(),
        )
        sandbox.network.opens_loopback_mirrors = not self.is_private_folder
        return sandbox

    def sandbox_cache(self) -> Path:
        """Where this repository's sandbox keeps packages. The number is the layout's version."""
        caches = self.profile.folder / "sandbox" / "v1"
        own = caches / self._project_id
        # A worktree keeps a cache that it already has, since what it installed may link into it.
        if os.path.isdir(own):  # noqa: PTH112 (Path's can raise.)
            return own
        return caches / desk_of(self.profile.folder, self.repository).name

    def host_answers(self) -> StoredHostAnswers:
        """They belong to the repository, whichever scope the conversation is in."""
        return StoredHostAnswers(desk_of(self.profile.folder, self.repository) / "hosts.json")

    def keep_denials_if_unlinked(self, warn: Warn) -> None:
        """A script can damage Git's link back to a worktree, and must lift no denial by that."""
        claimed = unconfirmed_repository(self.root)
        if claimed is None:
            return
        warn(
            "This folder says that it is a Git worktree, but its repository does not list it. So "
            "it gets that repository's denials, and none of its trust, hosts or notes. If it is "
            "one, run `git worktree repair`."
        )
        theirs = desk_of(self.profile.folder, claimed)
        denials = Denials(desk_of(self.profile.folder, self.repository), warn)
        for name in Denials(theirs, warn).names():
            denials.add(name)
        for host, is_allowed in StoredHostAnswers(theirs / "hosts.json").read().items():
            if not is_allowed:
                self.host_answers().set(host, False)

    def checkpoints(self, sandbox: Sandbox | None = None) -> GitCheckpoints:
        """They belong to the project's files, whichever scope the conversation is in."""
        store = self.profile.folder / "checkpoints" / self._project_id
        return GitCheckpoints(self.root, store, folders=lambda: sandbox.folders if sandbox else ())


class Setup(NamedTuple):
    """All that a session, or one extension of it, is built from. `read_setup` makes it."""

    location: ProjectLocation
    environment: Environment
    config: Config

    def surroundings(self, sandbox: Sandbox | None = None) -> Surroundings:
        return self.location.surroundings(self.environment, sandbox)

    def note_writable_folders(self) -> None:
        """Even a command with no sandbox must run no program that an earlier session has left."""
        root = self.location.root
        granted, _ = find_configured(root, self.config[PolicySettings].folders)
        note_writable(folder for folder in map(real, [root, *granted]) if not why_too_wide(folder))

    def memory(self) -> Memory:
        location = self.location
        return Memory(location.profile.folder, location.scope, self.config[MemorySettings])

    def instructions(
        self, sandbox: Sandbox | None = None, denied_paths: Callable[[], str] = str
    ) -> Instructions:
        location = self.location
        policy = self.config[PolicySettings]
        if sandbox is None:
            granted, _ = find_configured(location.root, policy.folders)
            sandbox = location.sandbox(policy.hide, folders=list(map(real, granted)))
        is_sandboxed = POLICIES[policy.mode].is_sandboxed
        return Instructions(
            self.surroundings(sandbox),
            location.root,
            has_had_sandbox=lambda: is_sandboxed or location.sandbox_cache().exists(),
            denied_paths=denied_paths,
            project_only=location.is_private_folder,
        )

    def skills(self, sandbox: Sandbox | None = None) -> Skills:
        return Skills(self.surroundings(sandbox), self.location.root, self.config[SkillSettings])

    def secrets(self, sandbox: Sandbox | None = None) -> tuple[Redactor, SessionSecrets]:
        """A redactor for all that is secret here, and the extension that keeps it up to date."""
        redactor = Redactor(self.environment.secrets)
        location = self.location
        secrets = SessionSecrets(location.profile, location.root, location.cwd, redactor, sandbox)
        secrets.read_nearby()
        return redactor, secrets


def read_setup(
    options: Options, warn: Warn, cwd: Path | None = None, given: SessionSettings | None = None
) -> Setup:
    """Read the profile's files afresh. The gateway can give settings that outrank even flags."""
    location = ProjectLocation.find(options, warn, cwd)
    environment = location.profile.read_environment()
    config = load_config(location.profile, environment, options, warn, given)
    keys = environment.key_variables | config.key_variables
    environment = replace(environment, key_variables=keys, other_secrets=config.secrets)
    if given and given.environment is not None:
        environment = environment.of_job(given.environment)
    config = config.with_project(Project.read(location.profile, location.root, keys))
    setup = Setup(location, environment, config)
    setup.note_writable_folders()
    return setup


def _is_private_folder(profile: Profile, folder: Path) -> bool:
    return folder.parent == (profile.folder / "gateway/senders").resolve()


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise ConfigError("The current directory no longer exists. Change to another.") from None
