"""The versions that `config.toml` had before its latest changes."""

import re
from pathlib import Path

from generalist.cli._setup.profile import Profile

_KEPT = 5
_NAME = re.compile(r"config-([0-9]+)\.toml")


def config_backups(profile: Profile) -> list[Path]:
    """Newest first. They are numbered, because a clock can go back."""
    found = (profile.folder / "backups" / "config").glob("config-*.toml")
    return sorted((path for path in found if _number(path)), key=_number, reverse=True)


def next_backup(profile: Profile) -> Path:
    profile.private_folder("backups")
    latest = max(map(_number, config_backups(profile)), default=0)
    return profile.private_folder("backups/config") / f"config-{latest + 1}.toml"


def prune_backups(profile: Profile) -> None:
    for path in config_backups(profile)[_KEPT:]:
        path.unlink()


def _number(path: Path) -> int:
    found = _NAME.fullmatch(path.name)
    return int(found[1]) if found else 0
