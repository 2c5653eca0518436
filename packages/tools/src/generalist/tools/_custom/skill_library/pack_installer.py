"""Installing packs: versioned sets of skills and postures, apart from the user's own skills."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from generalist.core import ConfigError, GeneralistError, PermissionDenied
from generalist.host.files import write_atomically
from generalist.tools._custom.instruction_files import slug
from generalist.tools._custom.packs import packs_folder
from generalist.tools._custom.skill_library.collection import read_collection
from generalist.tools._custom.skill_library.folder import refuse_edited
from generalist.tools._custom.skill_library.naming import choose_names
from generalist.tools._custom.skill_library.placing import (
    Backups,
    checked_name,
    has_edits,
    hashes,
    staging,
    swap_in,
    with_install_record,
)
from generalist.tools._custom.skill_library.scanning import report_findings, scan
from generalist.tools._custom.skill_library.sources import SkillSource, unwrapped
from generalist.tools._custom.skill_library.tree import Tree, moved_into, subtree, write_tree

_RECORD = "pack.json"
_POSTURE = r"(?i)posture\.md|postures/[^/]+\.md"
_LICENCE = r"(?i)(licen[cs]e|copying|notice)[^/]*"


class PrivateAddresses:
    """The packs' URLs that may hold a token, which an update needs.

    They are kept with the sign-ins, since the sandbox can read a pack, and backups include it.
    """

    def __init__(self, profile: Path) -> None:
        self._folder = profile / "sign-ins"

    def keep(self, pack: str, source: SkillSource) -> None:
        if source.location == source.label:
            self.forget(pack)
            return
        text = json.dumps({"format": 1, "source": source.location})
        write_atomically(self._file(pack), text.encode())

    def whole(self, pack: str, label: str) -> str:
        with suppress(OSError, ValueError):
            match json.loads(self._file(pack).read_bytes()):
                case {"format": 1, "source": str(url)} if SkillSource(url).label == label:
                    return url
        return label

    def forget(self, pack: str) -> None:
        self._file(pack).unlink(missing_ok=True)

    def _file(self, pack: str) -> Path:
        return self._folder / f"pack-{pack}.json"


class PackInstaller:
    """Installs, updates and removes a profile's packs. `say` is told of each finding and change.

    A pack is installed whole or not at all. Its folder holds `pack.json`, which records its source,
    and one folder for the current version.
    """

    def __init__(
        self, profile: Path, environment: Mapping[str, str] | None, say: Callable[[str], None]
    ) -> None:
        self._folder = packs_folder(profile)
        self._addresses = PrivateAddresses(profile)
        self._backups = Backups(profile / "curator" / "pack-backups")
        self._environment = environment
        self._say = say

    def folders(self) -> dict[str, Path]:
        return {file.parent.name: file.parent for file in sorted(self._folder.glob(f"*/{_RECORD}"))}

    def listing(self) -> list[dict[str, str]]:
        rows = []
        for name, folder in self.folders().items():
            try:
                source, version = _read_record(folder)
            except ConfigError as error:
                self._say(str(error))
            else:
                rows.append({"name": name, "version": version, "source": source.label})
        return rows

    def install(
        self,
        source: SkillSource,
        name: str = "",
        *,
        force: bool = False,
        allow_unsafe: bool = False,
    ) -> None:
        name = checked_name(name or slug(source.name)).lower()
        tree = self._content(source)
        version = _version(source, tree)
        shown = source._replace(location=source.label)
        with staging(self._folder) as stage:
            target = self._folder / name
            is_edited = _has_edits(target)
            before = shown
            current = ""
            if _is_installed(target):
                before, current = _read_record(target)
                before = before._replace(location=before.label)
            if before == shown and current == version and not (force and is_edited):
                self._record(target, source, version)  # The token may be a new one.
                self._say(f"The pack {name} is up to date, at {version}.")
                return
            report_findings(scan(tree), self._say, allow_unsafe=allow_unsafe)
            if before.location != shown.location and not force:
                raise PermissionDenied(
                    f"The pack {name} came from {before.label}. Give this one another --name, "
                    "or replace that one with --force."
                )
            self._keep_edits(target, force=force)
            write_tree(with_install_record(tree, source.label), stage / name / version)
            self._record(stage / name, source, version)
            swap_in(stage / name, target)
        replaced = f", over {current}" if current else ""
        self._say(f"Installed the pack {name} {version}{replaced}.")

    def refresh(self, *, force: bool = False, allow_unsafe: bool = False) -> list[str]:
        """Update every pack from its source. Returns those that failed, which are unchanged."""
        failed = []
        for name, folder in self.folders().items():
            try:
                source = _read_record(folder)[0]
                source = source._replace(location=self._addresses.whole(name, source.location))
                self.install(source, name, force=force, allow_unsafe=allow_unsafe)
            except (GeneralistError, OSError) as error:
                self._say(f"The pack {name} is as it was. {error}")
                failed.append(name)
        return failed

    def remove(self, name: str, *, force: bool = False) -> None:
        with staging(self._folder) as stage:
            folder = self.folders().get(name.lower())
            if not folder:
                there = ", ".join(self.folders()) or "none"
                raise ConfigError(f"There is no pack {name}. There are: {there}.")
            self._keep_edits(folder, force=force)
            folder.rename(stage / folder.name)
            self._addresses.forget(folder.name)
        self._say(f"Removed the pack {folder.name}.")

    def _record(self, folder: Path, source: SkillSource, version: str) -> None:
        self._addresses.keep(folder.name, source)
        record = {"format": 1, "source": source.label, "version": version}
        text = json.dumps(record | {"ref": source.ref, "path": source.path})
        write_atomically(folder / _RECORD, text.encode())

    def _content(self, source: SkillSource) -> Tree:
        """The source's skills, postures and licence. The agent would never read its other files."""
        whole = source.fetch(self._environment)
        top = whole if subtree(whole, "postures") else unwrapped(whole)
        tree = {path: file for path, file in top.items() if re.fullmatch(_POSTURE, path)}
        collection = read_collection(whole, source)
        if collection.broken:
            raise ConfigError(f"A pack is installed whole or not at all. {collection.broken[0]}")
        skills = [item for item in collection.items if item.kind == "skill"]
        for name, skill in choose_names(skills, source, {}).items():
            tree |= moved_into(skill.renamed(name), f"skills/{name}")
        if others := len(collection.items) - len(skills):
            self._say(f"Passed over commands and agents ({others}). Install them without --pack.")
        if not tree:
            raise ConfigError(f"{source.label} has no SKILL.md, POSTURE.md or postures/LEVEL.md.")
        return tree | {path: file for path, file in top.items() if re.fullmatch(_LICENCE, path)}

    def _keep_edits(self, folder: Path, *, force: bool) -> None:
        """Back up a pack that has local edits, or without `force` refuse to touch it."""
        if _has_edits(folder):
            if not force:
                refuse_edited([folder.name])
            backup = self._backups.keep({folder.name: folder}, "edited")
            self._say(f"Kept the edited pack in {backup}.")


def _version(source: SkillSource, tree: Tree) -> str:
    digest = hashlib.sha256(json.dumps(hashes(tree)).encode()).hexdigest()[:12]
    return re.sub(r"[^A-Za-z0-9.]+", "-", f"{source.ref[:40]}-{digest}").strip("-.")


def _has_edits(folder: Path) -> bool:
    if not folder.is_dir():
        return os.path.lexists(folder)
    return any(has_edits(item) for item in folder.glob("[!.]*") if item.name != _RECORD)


def _is_installed(folder: Path) -> bool:
    try:
        return (folder / _read_record(folder)[1]).is_dir()
    except ConfigError:
        return False


def _read_record(folder: Path) -> tuple[SkillSource, str]:
    """The source and the version in a pack's `pack.json`. Raises `ConfigError`."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads((folder / _RECORD).read_bytes()):
            case {"format": 1, "source": str(location), "version": str(version), **rest}:
                ref = str(rest.get("ref", ""))
                path = str(rest.get("path", ""))
                return SkillSource(location, ref, path), version
    raise ConfigError(f"{folder / _RECORD} is damaged or from a later release. Install it again.")
