"""`generalist profiles`. A named profile is only a folder for `GENERALIST_HOME` to point at."""

import re
import shlex
import shutil
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.sessions import confirmed
from generalist.cli._config.profile import Profile
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.core._internal import one_line

_DEFAULT = "default"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_SETTINGS = ("config.toml", "mcp.json")


def name_of(profile: Profile) -> str:
    return _DEFAULT if profile == _default(profile) else profile.home.name


def show(options: Options) -> int:
    current = Profile.find()
    rows = [
        {"name": name, "home": profile.home, "state": "active" if profile == current else "idle"}
        for name, profile in _profiles(current).items()
    ]
    print_rows(options, rows, "name", "state", "home", empty="")
    return exit_status.DONE


def create(options: Options) -> int:
    current = Profile.find()
    name = _name(options)
    if name in _profiles(current):
        raise UsageError(f"There is already a profile called {name}. Choose another name.")
    profile = Profile(_default(current).private_folder("profiles") / name)
    for folder in (profile.home, profile.folder):
        folder.mkdir(mode=0o700)
    for file in _SETTINGS if options.copy else ():
        if (current.folder / file).is_file():
            shutil.copyfile(current.folder / file, profile.folder / file).chmod(0o600)
    complain(f"Created {name}, with no stored keys. To use it in this shell:")
    print(f"export GENERALIST_HOME={shlex.quote(str(profile.home))}")
    return exit_status.DONE


def path(options: Options) -> int:
    print((_named(options) if options.prompt else Profile.find()).home)
    return exit_status.DONE


def delete(options: Options) -> int:
    profile = _named(options)
    name = name_of(profile)
    if name == _DEFAULT:
        raise UsageError("The default profile holds the others, and cannot be deleted.")
    if profile == Profile.find():
        raise UsageError(f"{name} is in use. Unset GENERALIST_HOME first.")
    if not (options.yes or confirmed(f"Delete {name}, with its keys, conversations and backups?")):
        complain(f"{name} is kept. To delete it without being asked, add --yes.")
        return exit_status.STOPPED
    if profile.home.is_symlink():
        profile.home.unlink()
    else:
        shutil.rmtree(profile.home)
    complain(f"Deleted {name}.")
    return exit_status.DONE


def _default(current: Profile) -> Profile:
    """The profile that holds the named ones, whichever of them is in use."""
    outer = Profile(current.home.parent.parent.parent)
    return outer if current.home.parent == _shelf(outer) else current


def _shelf(default: Profile) -> Path:
    return default.folder / "profiles"


def _profiles(current: Profile) -> dict[str, Profile]:
    default = _default(current)
    homes = sorted(home for home in _shelf(default).glob("*") if home.is_dir())
    return {_DEFAULT: default} | {h.name: Profile(h) for h in homes if h.name != _DEFAULT}


def _name(options: Options) -> str:
    name = "".join(options.prompt).lower()
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"Usage: generalist {options.command} NAME, where NAME is up to 40 letters, digits, "
            "- and _, and starts with a letter or a digit."
        )
    return name


def _named(options: Options) -> Profile:
    name = _name(options)
    profiles = _profiles(Profile.find())
    if name not in profiles:
        raise UsageError(
            f"There is no profile called {name}. There are: {one_line(', '.join(profiles), 300)}. "
            f"To make it: generalist profiles create {name}"
        )
    return profiles[name]
