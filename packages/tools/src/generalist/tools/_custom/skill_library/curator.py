"""Drafts that wait for the user, and backups of skills."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from generalist.core import ConfigError
from generalist.core._internal import decode
from generalist.tools._custom.skill_library.backups import Backups
from generalist.tools._custom.skill_library.candidates import is_skill_file, name_of
from generalist.tools._custom.skill_library.composing import compose
from generalist.tools._custom.skill_library.placing import checked_name
from generalist.tools._custom.skill_library.scanning import scan, vet
from generalist.tools._custom.skill_library.shelf import Shelf
from generalist.tools._custom.skill_library.tree import Tree, read_content

_MOST_DRAFTS = 50
_LONGEST_DRAFT = 30_000


class Curator:
    def __init__(self, profile: Path, skills: Path, say: Callable[[str], None]) -> None:
        self._backups = Backups(profile / "curator" / "backups")
        self.shelf = Shelf(skills, self._backups, say)
        self._drafts = Shelf(profile / "curator" / "drafts", self._backups, lambda _: None)
        self._say = say

    def listing(self) -> list[dict[str, Any]]:
        drafts = (("draft", name, [name], path) for name, path in self._drafts.skills().items())
        backups = (
            ("backup", id, list(copies), self._backups.folder / id)
            for id, copies in self._backups.listing().items()
        )
        keys = ("kind", "name", "skills", "path")
        return [dict(zip(keys, row, strict=True)) for row in (*drafts, *backups)]

    def save_draft(self, name: str, description: str, body: str) -> tuple[str, Tree]:
        """Return its name as the agent would know it, and its files."""
        if not body.strip() or len(body) > _LONGEST_DRAFT:
            raise ConfigError(f"A draft's body takes 1 to {_LONGEST_DRAFT:,} characters.")
        tree = compose(checked_name(name), description, body)
        name = name_of(tree, name)
        if len({*self._drafts.skills(), name}) > _MOST_DRAFTS:
            raise ConfigError(f"{_MOST_DRAFTS} drafts wait for `generalist curator` already.")
        if self._drafts.put({name: tree}, "draft", force=False):
            raise ConfigError(f"The user has edited the draft {name}. Use another name.")
        return name, tree

    def show(self, name: str) -> str:
        """The draft's SKILL.md. Its findings and its other files are said."""
        tree = self._read_draft(name)
        vet(scan(tree), self._say, allow_unsafe=True)
        if others := [path for path in tree if not is_skill_file(path)]:
            self._say(f"It also holds {', '.join(others)}.")
        return text_of(tree)

    def approve(self, name: str, *, force: bool = False, allow_unsafe: bool = False) -> None:
        tree = self._read_draft(name)
        vet(scan(tree), self._say, allow_unsafe=allow_unsafe)
        self.adopt(name, tree, force=force)

    def adopt(self, draft: str, tree: Tree, *, force: bool) -> None:
        """Install the very files that were approved, whatever has become of the draft since."""
        self.shelf.refuse(self.shelf.put({name_of(tree, draft): tree}, None, force=force))
        self._drafts.remove([draft], force=True)

    def reject(self, names: Sequence[str]) -> None:
        drafts = list(self._drafts.find(names, "draft"))
        self._drafts.remove(drafts, force=True)
        self._say(f"Rejected {', '.join(drafts)}.")

    def back_up(self, names: Sequence[str] = ()) -> str:
        """Copy these skills, or all. Return the backup's id."""
        if not (skills := self.shelf.find(names) if names else self.shelf.skills()):
            raise ConfigError(f"There are no skills in {self.shelf.folder} to back up.")
        backup = self._backups.keep(skills, "backup")
        self._say(f"Kept {', '.join(skills)} in the backup {backup}.")
        return backup.name

    def restore(self, reference: str, *, force: bool = False) -> None:
        """A whole backup by its id, or the newest copy of a skill by its name."""
        for id, copies in self._backups.listing().items():
            wanted = (id.casefold(), *(name.casefold() for name in copies))
            if reference.casefold() in wanted:
                named = {n: p for n, p in copies.items() if n.casefold() == reference.casefold()}
                return self.shelf.restore(named or copies, force=force)
        raise ConfigError(f"There is no backup of {reference}. See `generalist curator list`.")

    def _read_draft(self, name: str) -> Tree:
        (folder,) = self._drafts.find([name], "draft").values()
        return read_content(folder)


def text_of(tree: Tree) -> str:
    return "".join(decode(file.data) or "" for path, file in tree.items() if is_skill_file(path))
