"""Which skills are in force, and where each comes from."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from generalist.core import ConfigError
from generalist.tools._skills.packs import installed_packs
from generalist.tools._skills.reading import BUNDLED, Skill, read_skill_file, skill_files
from generalist.tools._skills.trust import Trust

Origin: TypeAlias = Literal["profile", "project", "pack", "bundled"]

PROJECT_FOLDERS = (".generalist/skills", ".agents/skills", ".claude/skills")


@dataclass(frozen=True)
class Entry:
    skill: Skill
    origin: Origin


@dataclass
class Catalogue:
    entries: dict[str, Entry] = field(default_factory=dict)
    """By name, in order of precedence: profile, project, pack, bundled."""
    problems: list[str] = field(default_factory=list)
    """For each thing that was skipped: the file, the cause and the remedy."""
    untrusted: int = 0
    """How many skills the project has that were not read, because it is not trusted."""


class Loader:
    """Makes catalogues. Of the files, it reads only those that have changed since the last."""

    def __init__(
        self, profile: Path, own: Path, root: Path, is_hidden: Callable[[Path], bool]
    ) -> None:
        self._profile, self._own, self._root, self._is_hidden = profile, own, root, is_hidden
        self._read: dict[Path, tuple[tuple[int, ...], Skill]] = {}

    def load(self) -> Catalogue:
        catalogue = Catalogue()
        for origin, path in self._files(catalogue):
            try:
                _add(catalogue, Entry(self._skill(path, origin), origin))
            except ConfigError as error:
                catalogue.problems.append(str(error))
        return catalogue

    def _files(self, catalogue: Catalogue) -> Iterator[tuple[Origin, Path]]:
        warn = catalogue.problems.append
        if self._own != self._profile / "skills" and not os.path.isdir(self._own):  # noqa: PTH112
            warn(f"[skills] root_dir is {self._own}, which is no folder. Make it, or correct it.")
        yield from (("profile", path) for path in _search(self._own, warn))
        yield from (("project", path) for path in self._project_files(catalogue))
        for pack in installed_packs(self._profile, warn):
            yield from (("pack", path) for path in _search(pack.folder, warn, real(pack.folder)))
        yield from (("bundled", path) for path in _search(BUNDLED, warn))

    def _project_files(self, catalogue: Catalogue) -> list[Path]:
        warn, root = catalogue.problems.append, real(self._root)
        folders = dict.fromkeys(real(root / name) for name in PROJECT_FOLDERS)
        # In the home directory, the project's folder is the profile's.
        inside = [each for each in folders if each.is_relative_to(root) and each != real(self._own)]
        files = [path for folder in inside for path in _search(folder, warn, root)]
        try:
            if not files or Trust(self._profile, root).is_given():
                return files
        except ConfigError as error:
            warn(str(error))
        catalogue.untrusted = len({real(path) for path in files})
        return []

    def _skill(self, path: Path, origin: Origin) -> Skill:
        try:
            status = path.stat()
        except OSError:
            return read_skill_file(path)  # which says what is wrong
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known = self._read.get(path)
        if known is None or known[0] != stamp:
            if origin in ("project", "pack"):
                self._check_link(path, origin)
            known = self._read[path] = stamp, read_skill_file(path)
        return known[1]

    def _check_link(self, path: Path, origin: Origin) -> None:
        """A cloned repository could otherwise have a private file sent to the model, unasked."""
        target = real(path)
        if target == path or (origin == "pack" and not path.is_symlink()):
            return
        home = real(self._root if origin == "project" else path.parent)
        if not target.is_relative_to(home) or target.suffix.lower() != ".md":
            raise ConfigError(
                f"{path} is a link to something other than a Markdown file in {home}. "
                "Put a copy in its place."
            )
        if origin == "project" and self._is_hidden(target):
            raise ConfigError(f"{path} is a link to a file that is hidden from the agent.")


def real(path: Path) -> Path:
    """Unlike `resolve`, this does not raise at a loop of links."""
    return Path(os.path.realpath(path))


def _search(tree: Path, warn: Callable[[str], None], within: Path | None = None) -> list[Path]:
    try:
        return skill_files(tree, within)
    except ConfigError as error:
        warn(str(error))
        return []


def _add(catalogue: Catalogue, entry: Entry) -> None:
    first = catalogue.entries.setdefault(entry.skill.name, entry)
    if first.origin == entry.origin and first.skill.body != entry.skill.body:
        raise ConfigError(
            f"{entry.skill.path} has the same name as {first.skill.path}. Rename one of them."
        )
