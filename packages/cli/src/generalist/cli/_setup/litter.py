"""Removing what a killed command left in the profile. Some of it holds keys."""

from contextlib import suppress

from generalist.cli._setup.profile import Profile
from generalist.core import ConfigError
from generalist.core._internal import remove_abandoned_drafts

# In a folder that is ours alone, any folder with a temporary name is a draft.
_TEMPORARY = (".draft-*", "tmp" + "[a-z0-9_]" * 8)


def remove_litter() -> None:
    # The command itself reports a profile that cannot be used, if it needs one.
    with suppress(ConfigError, OSError, RuntimeError):
        profile = Profile.find()
        # These two may be links, and are drafted beside the files that they lead to.
        beside = {path.resolve().parent for path in (profile.env_file, profile.config_file)}
        for folder in {profile.home, profile.folder / "plugins", *beside}:
            remove_abandoned_drafts(folder)
        for name in ("", "backups", "backups/config", "backups/profile"):
            for pattern in _TEMPORARY:
                remove_abandoned_drafts(profile.folder / name, pattern)
