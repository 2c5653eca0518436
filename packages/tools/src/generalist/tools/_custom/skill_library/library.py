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
from generalist.tools._custom.skill_library.scanning import ScanFinding, report_findings, scan
from generalist.tools._custom.skill_library.skill_trees import (
    combine,
    name_of,
    skills_by_name,
    split,
)
from generalist.tools._custom.skill_library.sources import SkillSource
from generalist.tools._custom.skill_library.tree import Tree, moved_into
from generalist.tools._custom.skills.reading import BUNDLED


class SkillLibrary:
    """Installs and keeps the skills in `folder`, and the packs, drafts and backups in `profile`.

    The `skills` and `curator` subcommands use it. Its methods block, and `say` is told of each
    finding and each change. `PermissionDenied` means that it needs `allow_unsafe` to pass a serious
    finding, or `force` to replace local edits.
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
        """Install a source's skills.

        One that has local edits, or does not load, raises an error after the rest are installed.
        """
        skipped: list[str] = []
        skills = self._fetch_and_scan(source, skipped.append, allow_unsafe=allow_unsafe)
        left_alone = self.installed.put(skills, source.label, force=force) if skills else []
        for problem in skipped:
            self._say(problem)
        self.installed.refuse(left_alone)
        if skipped:
            raise GeneralistError(f"{len(skipped)} of the skills could not be installed.")

    def seed(
        self, source: SkillSource | None = None, *, force: bool = False, allow_unsafe: bool = False
    ) -> None:
        """Copy the bundled skills, or those of `source`, into the user's folder for editing.

        Without `force`, a skill of the same name that came from elsewhere is kept.
        """
        label = source.label if source else "bundled"
        source = source or SkillSource(str(BUNDLED))
        skills = self._fetch_and_scan(source, self._say, allow_unsafe=allow_unsafe)
        present = {} if force else self.installed.skills()
        from_elsewhere = [
            name
            for name in skills
            if name in present and self.origin(present[name])["source"] != label
        ]
        wanted = {name: tree for name, tree in skills.items() if name not in from_elsewhere}
        edited = self.installed.put(wanted, label, force=force)
        for name in (*from_elsewhere, *edited):
            self._say(f"Kept your {name}. --force replaces it, and keeps a backup.")

    def bundle(
        self, name: str, folders: Sequence[Path], description: str = "", *, force: bool = False
    ) -> None:
        """Make one skill of several, which stay as they are."""
        tree = combine(checked_name(name), description, folders)
        left_alone = self.installed.put({name_of(tree, name): tree}, None, force=force)
        self.installed.refuse(left_alone)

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
        record = read_install_record(folder)
        if record is None:
            return {"source": None, "edited": False}
        return {"source": record.source, "edited": has_edits(folder)}

    def _fetch_and_scan(
        self, source: SkillSource, skip: Callable[[str], None], *, allow_unsafe: bool
    ) -> dict[str, Tree]:
        """The source's skills by name, once their findings have been reported and passed."""
        skills = split(source.fetch(self._environment))
        if not skills:
            raise ConfigError(f"{source.label} has no SKILL.md. For postures, add --pack.")
        findings = []
        for folder, tree in skills.items():
            findings += scan(moved_into(tree, folder))
        report_findings(findings, self._say, allow_unsafe=allow_unsafe)
        return skills_by_name(skills, source, skip)
