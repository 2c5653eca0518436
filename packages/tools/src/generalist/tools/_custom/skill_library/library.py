"""What `generalist skills` and `generalist curator` do to a profile."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from generalist.core import ConfigError, GeneralistError
from generalist.tools._custom.skill_library.candidates import by_name, name_of, split
from generalist.tools._custom.skill_library.composing import combine
from generalist.tools._custom.skill_library.curator import Curator
from generalist.tools._custom.skill_library.packs import Packs
from generalist.tools._custom.skill_library.placing import checked_name, has_edits, read_manifest
from generalist.tools._custom.skill_library.scanning import Finding, scan, vet
from generalist.tools._custom.skill_library.sources import Source
from generalist.tools._custom.skill_library.tree import Tree, moved
from generalist.tools._custom.skills.reading import BUNDLED


class SkillLibrary:
    """The skills in `folder`, and the packs, drafts and backups in `profile`.

    Its methods block. `say` hears each finding and each change. `PermissionDenied` means that it
    needs `allow_unsafe` to pass a serious finding, or `force` to replace local edits.
    """

    source = staticmethod(Source.parse)
    """Reads what the user typed, with an optional `ref` for Git and `path` inside it."""

    def __init__(
        self,
        profile: Path,
        folder: Path,
        say: Callable[[str], None],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.curator = Curator(profile, folder, say)
        self.packs = Packs(profile, environment, say)
        self.shelf = self.curator.shelf
        self._say = say
        self._environment = environment

    def install(self, source: Source, *, force: bool = False, allow_unsafe: bool = False) -> None:
        """A skill that has local edits, or does not load, is an error once the rest are in."""
        skipped: list[str] = []
        skills = self._vetted(source, skipped.append, allow_unsafe=allow_unsafe)
        kept = self.shelf.put(skills, source.label, force=force) if skills else []
        for problem in skipped:
            self._say(problem)
        self.shelf.refuse(kept)
        if skipped:
            raise GeneralistError(f"{len(skipped)} of the skills could not be installed.")

    def seed(
        self, source: Source | None = None, *, force: bool = False, allow_unsafe: bool = False
    ) -> None:
        """Copy out the bundled skills, or a pool's. Those of other origins stay, unless forced."""
        pool = source or Source(str(BUNDLED))
        label = source.label if source else "bundled"
        skills = self._vetted(pool, self._say, allow_unsafe=allow_unsafe)
        present = {} if force else self.shelf.skills()
        others = [n for n in skills if n in present and self.origin(present[n])["source"] != label]
        wanted = {name: tree for name, tree in skills.items() if name not in others}
        for name in (*others, *self.shelf.put(wanted, label, force=force)):
            self._say(f"Kept your {name}. --force replaces it, and keeps a backup.")

    def bundle(
        self, name: str, folders: Sequence[Path], description: str = "", *, force: bool = False
    ) -> None:
        """Make one skill of several, which stay as they are."""
        tree = combine(checked_name(name), description, folders)
        self.shelf.refuse(self.shelf.put({name_of(tree, name): tree}, None, force=force))

    def audit(self, source: Source) -> list[Finding]:
        return scan(source.fetch(self._environment))

    @staticmethod
    def origin(folder: Path) -> dict[str, object]:
        """The `source` that this skill was installed from, if any, and whether it is `edited`."""
        manifest = read_manifest(folder)
        return {
            "source": manifest and manifest.source,
            "edited": bool(manifest and has_edits(folder)),
        }

    def _vetted(
        self, source: Source, skip: Callable[[str], None], *, allow_unsafe: bool
    ) -> dict[str, Tree]:
        if not (skills := split(source.fetch(self._environment))):
            raise ConfigError(f"{source.label} has no SKILL.md. For postures, add --pack.")
        findings = (each for folder, tree in skills.items() for each in scan(moved(tree, folder)))
        vet(findings, self._say, allow_unsafe=allow_unsafe)
        return by_name(skills, source, skip)
