"""Which skills are in force, and where each comes from."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from generalist.core import ConfigError
from generalist.host.paths import real
from generalist.host.trust import Trust
from generalist.tools._custom.packs import installed_packs
from generalist.tools._custom.skills.reading import (
    BUNDLED,
    Skill,
    misplaced,
    read_skill_file,
    skill_files,
)

Origin: TypeAlias = Literal["profile", "project", "pack", "bundled"]
_FileStamp: TypeAlias = tuple[int, ...]

PROJECT_FOLDERS = (".generalist/skills", ".agents/skills", ".claude/skills")


class ListedSkill(NamedTuple):
    """A skill that is in force, and where it comes from."""

    skill: Skill
    origin: Origin


@dataclass
class SkillCatalogue:
    """What one look at the disk found: the skills in force, and what had to be skipped."""

    listed: dict[str, ListedSkill] = field(default_factory=dict)
    """By name, in order of precedence: profile, project, pack, bundled."""
    problems: list[str] = field(default_factory=list)
    """For each thing that was skipped: the file, the cause and the remedy."""
    untrusted: int = 0
    """How many skills the project has that were not read, because it is not trusted."""


class SkillLoader:
    """Looks through the profile, the project, the packs and the bundled skills, in that order.

    `own` is the user's skills folder, and `root` is the project, whose skills count only if it is
    trusted. `is_hidden` says whether the sandbox hides a file from the agent. Each load reads again
    only the files that have changed.
    """

    def __init__(
        self, profile: Path, own: Path, root: Path, is_hidden: Callable[[Path], bool]
    ) -> None:
        self._profile = profile
        self._own = own
        self._root = root
        self._is_hidden = is_hidden
        self._read: dict[Path, tuple[_FileStamp, Skill]] = {}
        self._latest: SkillCatalogue | None = None

    def latest(self) -> SkillCatalogue:
        """The catalogue that was loaded last. Only if there is none does this read the disk."""
        return self._latest or self.load()

    def load(self) -> SkillCatalogue:
        catalogue = SkillCatalogue()
        for origin, paths, home in self._files_by_origin(catalogue):
            for path in paths:
                try:
                    _add(catalogue, ListedSkill(self._skill(path, origin, home), origin))
                except ConfigError as error:
                    catalogue.problems.append(str(error))
        self._latest = catalogue
        return catalogue

    def _files_by_origin(
        self, catalogue: SkillCatalogue
    ) -> Iterator[tuple[Origin, list[Path], Path | None]]:
        """Each origin, its SKILL.md files, and the folder that links in them may not leave.

        There is no such folder for the user's own skills or the bundled ones.
        """
        warn = catalogue.problems.append
        root = real(self._root)
        if self._own != self._profile / "skills" and not os.path.isdir(self._own):  # noqa: PTH112
            warn(f"[skills] root_dir is {self._own}, which is no folder. Make it, or correct it.")
        catalogue.problems += misplaced(self._own)
        yield "profile", _search(self._own, warn), None
        yield "project", self._project_files(root, catalogue), root
        for pack in installed_packs(self._profile, warn):
            folder = real(pack.folder)
            yield "pack", _search(folder, warn, folder), folder
        yield "bundled", _search(BUNDLED, warn), None

    def _project_files(self, root: Path, catalogue: SkillCatalogue) -> list[Path]:
        warn = catalogue.problems.append
        folders = {real(root / name): root / name for name in PROJECT_FOLDERS}
        folders.pop(real(self._own), None)  # The project may be the home directory.
        files = [path for folder in folders.values() for path in _search(folder, warn, root)]
        away = [link for target, link in folders.items() if not target.is_relative_to(root)]
        inside = [folder for folder in folders.values() if folder not in away]
        strays = [warning for folder in inside for warning in misplaced(folder)]
        try:
            is_trusted = bool(files or away or strays) and Trust(self._profile, root).is_given()
        except ConfigError as error:
            warn(str(error))
            is_trusted = False
        if not is_trusted:
            catalogue.untrusted = len(files)
            return []
        catalogue.problems += strays
        for link in away:
            warn(f"{link} leads out of the project. Link to it from {self._own} instead.")
        return files

    def _skill(self, path: Path, origin: Origin, home: Path | None) -> Skill:
        stamp = _stamp(path)
        known = self._read.get(path)
        if known is None or known[0] != stamp:
            if home and real(path) != path:
                self._check_link(path, origin, home)
            known = (stamp, read_skill_file(path))
            self._read[path] = known
        return known[1]

    def _check_link(self, path: Path, origin: Origin, home: Path) -> None:
        """Refuse a SKILL.md that links out of `home`, or to something that is not for the model.

        A cloned repository could otherwise have a private file sent to the model, unasked.
        """
        target = real(path)
        stays = target.is_relative_to(home) and real(path.parent).is_relative_to(home)
        if not stays or target.suffix.lower() != ".md":
            raise ConfigError(
                f"{path} leads by a link to something other than a Markdown file in {home}. "
                "Put a copy in its place."
            )
        if origin == "project" and self._is_hidden(target):
            raise ConfigError(f"{path} is a link to a file that is hidden from the agent.")


def _stamp(path: Path) -> _FileStamp:
    """A value that differs whenever the file has changed."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _search(tree: Path, warn: Callable[[str], None], within: Path | None = None) -> list[Path]:
    try:
        return skill_files(tree, within)
    except ConfigError as error:
        warn(str(error))
        return []


def _add(catalogue: SkillCatalogue, listed: ListedSkill) -> None:
    """Add a skill unless an earlier one has its name. A clash within one origin is an error."""
    first = catalogue.listed.setdefault(listed.skill.name, listed)
    if first.origin == listed.origin and first.skill.body != listed.skill.body:
        raise ConfigError(
            f"{listed.skill.path} has the same name as {first.skill.path}. Rename one of them."
        )
