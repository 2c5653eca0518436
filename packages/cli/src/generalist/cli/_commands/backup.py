"""`generalist backup`. It reads no settings, so it works when they are broken."""

import os
from datetime import UTC, datetime
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.sessions import confirmed
from generalist.cli._config.profile import Profile
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._upkeep.backup import archive, contents, restoring
from generalist.core import ConfigError
from generalist.core._internal import byte_size
from generalist.host.files import scratch_folder

_ENDING = ".tar.gz"
_MOST_NAMED = 10


def create(options: Options) -> int:
    profile = Profile.find()
    target = Path(options.prompt[0]).absolute() if options.prompt else _shelf(profile, make=True)
    if target.is_dir():
        target /= _new_name()
    if os.path.lexists(target):
        raise UsageError(f"{target} exists, and is not overwritten. Choose another name.")
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {target.parent}. Make it first.")
    archive.write(profile, target, keys=options.keys, warn=complain)
    keys = "It holds your keys, unencrypted" if options.keys else "Add --keys to include your keys"
    complain(f"Backed up {profile.folder} in {byte_size(target.stat().st_size)}. {keys}.")
    print(target)
    return exit_status.DONE


def show(options: Options) -> int:
    rows = []
    for path in _backups(Profile.find()):
        try:
            facts = archive.describe(path)
            size = path.stat().st_size
        except (ConfigError, OSError) as error:
            complain(str(error))
            continue
        summary = f"{facts['files']} files, {byte_size(size)}{', with keys' * bool(facts['keys'])}"
        rows.append({"name": path.name, "path": path, "bytes": size, **facts, "summary": summary})
    print_rows(options, rows, "name", "summary", empty="There is no backup yet: generalist backup")
    return exit_status.DONE


def restore(options: Options) -> int:
    profile = Profile.find()
    backup = _chosen(profile, "".join(options.prompt))
    with scratch_folder(_shelf(profile, make=True)) as unpacked:
        home = profile.home
        names = archive.unpack(backup, unpacked)
        changed = [name for name in names if restoring.differs(unpacked / name, home / name)]
        for name in changed:
            restoring.check_place(profile, home / name)
        present = [name for name in changed if os.path.lexists(home / name)]
        if options.missing:
            changed = sorted(set(changed) - set(present))
        elif present and not _make_way(profile, present, options):
            complain("Nothing was restored. Add --yes to replace them, or --missing to keep them.")
            return exit_status.STOPPED
        for name in changed:
            restoring.put(unpacked / name, home / name)
    complain(f"Restored {len(changed):,} of the {len(names):,} files in {backup.name}.")
    return exit_status.DONE


def _make_way(profile: Profile, names: list[str], options: Options) -> bool:
    """Get leave to replace these files, and back them up."""
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    complain(f"These differ from the backup: {', '.join(names[:_MOST_NAMED])}{more}.")
    if not (options.yes or confirmed("Replace them?")):
        return False
    before = _shelf(profile) / _new_name("-before-restore")
    archive.write(profile, before, keys=any(map(contents.is_key, names)), warn=complain)
    complain(f"To have them back: generalist backup restore {before.name}")
    return True


def _chosen(profile: Profile, name: str) -> Path:
    if not name:
        raise UsageError("Say which: generalist backup restore NAME. `backup list` shows them.")
    for path in (Path(name), _shelf(profile) / name, _shelf(profile) / f"{name}{_ENDING}"):
        if path.is_file():
            return path
    raise UsageError(f"There is no backup {name}. `generalist backup list` shows them.")


def _backups(profile: Profile) -> list[Path]:
    return sorted(_shelf(profile).glob(f"*{_ENDING}"), reverse=True)


def _shelf(profile: Profile, *, make: bool = False) -> Path:
    if make:
        profile.private_folder("backups")
        profile.private_folder("backups/profile")
    return profile.folder / "backups" / "profile"


def _new_name(remark: str = "") -> str:
    moment = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
    return f"generalist-{moment}{remark}{_ENDING}"
