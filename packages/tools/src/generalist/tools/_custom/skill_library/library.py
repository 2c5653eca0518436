"""What `generalist skills` and `generalist curator` do to a profile."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from generalist.core import ConfigError, GeneralistError
from generalist.tools._custom.skill_library.drafts import PendingSkills
from generalist.tools._custom.skill_library.folder import SkillFolder
from generalist.tools._custom.skill_library.pack_installer import PackInstaller
from generalist.tools._custom.skill_library.placing import (
    checked_name,
    has_edits,
    read_install_record,
)
from generalist.tools._custom.skill_library.scanning import ScanFinding, scan, vet
from generalist.tools._custom.skill_library.skill_trees import by_name, combine, name_of, split
from generalist.tools._custom.skill_library.sources import SkillSource
from generalist.tools._custom.skill_library.tree import Tree, moved
from generalist.tools._custom.skills.reading import BUNDLED


class SkillLibrary:
    """The skills in `folder`, and the packs, drafts and backups in `profile`.

    Its methods block. `say` hears each finding and each change. `PermissionDenied` means that it
    needs `allow_unsafe` to pass a serious finding, or `force` to replace local edits.
    """

    source = staticmethod(SkillSource.parse)
    """Reads what the user typed, with an optional `ref` for Git and `path` inside it."""

    def __init__(
        self,
        profile: Path,
        folder: Path,
        say: Callable[[str], None],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.installed = SkillFolder(folder, profile, say)
        self.drafts = PendingSkills(profile, self.installed, say)
        self.packs = PackInstaller(profile, environment, say)
        self._say = say
        self._environment = environment

    def install(
        self, source: SkillSource, *, force: bool = False, allow_unsafe: bool = False
    ) -> None:
        """A skill that has local edits, or does not load, is an error once the rest are in."""
        skipped: list[str] = []
        skills = self._vetted(source, skipped.append, allow_unsafe=allow_unsafe)
        kept = self.installed.put(skills, source.label, force=force) if skills else []
        for problem in skipped:
            self._say(problem)
        self.installed.refuse(kept)
        if skipped:
            raise GeneralistError(f"{len(skipped)} of the skills could not be installed.")

    def seed(
        self, source: SkillSource | None = None, *, force: bool = False, allow_unsafe: bool = False
    ) -> None:
        """Copy out the bundled skills, or a pool's. Those of other origins stay, unless forced."""
        pool = source or SkillSource(str(BUNDLED))
        label = source.label if source else "bundled"
        skills = self._vetted(pool, self._say, allow_unsafe=allow_unsafe)
        present = {} if force else self.installed.skills()
        others = [n for n in skills if n in present and self.origin(present[n])["source"] != label]
        wanted = {name: tree for name, tree in skills.items() if name not in others}
        for name in (*others, *self.installed.put(wanted, label, force=force)):
            self._say(f"Kept your {name}. --force replaces it, and keeps a backup.")

    def bundle(
        self, name: str, folders: Sequence[Path], description: str = "", *, force: bool = False
    ) -> None:
        """Make one skill of several, which stay as they are."""
        tree = combine(checked_name(name), description, folders)
        self.installed.refuse(self.installed.put({name_of(tree, name): tree}, None, force=force))

    def audit(self, source: SkillSource) -> list[ScanFinding]:
        return scan(source.fetch(self._environment))

    def drafts_and_backups(self) -> list[dict[str, Any]]:
        """A row for each, with its `kind`, `name`, `skills` and `path`."""
        rows = [
            {"kind": "draft", "name": name, "skills": [name], "path": path}
            for name, path in self.drafts.folders().items()
        ]
        backups = self.installed.backups
        for backup_id, copies in backups.listing().items():
            path = backups.folder / backup_id
            rows.append({"kind": "backup", "name": backup_id, "skills": list(copies), "path": path})
        return rows

    @staticmethod
    def origin(folder: Path) -> dict[str, object]:
        """The `source` that this skill was installed from, if any, and whether it is `edited`."""
        manifest = read_install_record(folder)
        return {
            "source": manifest and manifest.source,
            "edited": bool(manifest and has_edits(folder)),
        }

    def _vetted(
        self, source: SkillSource, skip: Callable[[str], None], *, allow_unsafe: bool
    ) -> dict[str, Tree]:
        if not (skills := split(source.fetch(self._environment))):
            raise ConfigError(f"{source.label} has no SKILL.md. For postures, add --pack.")
        findings = (each for folder, tree in skills.items() for each in scan(moved(tree, folder)))
        vet(findings, self._say, allow_unsafe=allow_unsafe)
        return by_name(skills, source, skip)
