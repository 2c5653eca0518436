"""`generalist config edit`: the user's editor, on a copy that is checked before it counts."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._sessions import confirmed
from generalist.cli._settings.reference import reference
from generalist.cli._setup.config_file import read_config_file
from generalist.cli._setup.profile import Profile
from generalist.cli._setup.writing import stored_bytes, write_config
from generalist.core import ConfigError

_PREFIX = "config-edit-"


def edit(options: Options) -> int:
    profile = Profile.find()
    before = stored_bytes(profile.config_file)
    blank = before or reference().encode()
    draft = _draft(profile, " ".join(options.prompt), blank)
    try:
        is_saved = _edit_until_valid(profile, draft, before, blank)
    except (ConfigError, KeyboardInterrupt):
        if stored_bytes(draft) not in (b"", blank):
            complain(
                f"Your edit is kept. Go on with: generalist config edit {shlex.quote(str(draft))}"
            )
        else:
            draft.unlink(missing_ok=True)
        raise
    draft.unlink()
    if is_saved:
        read_config_file(profile.config_file, complain)
    print(f"Saved {profile.config_file}." if is_saved else "Nothing changed.")
    return _exit.DONE


def _draft(profile: Profile, kept: str, content: bytes) -> Path:
    if kept:
        draft = profile.folder / Path(kept).name
        if not (draft.name.startswith(_PREFIX) and draft.is_file()):
            raise UsageError("That is not an edit that was kept. Leave it out to start a new one.")
        return draft
    descriptor, name = tempfile.mkstemp(".toml", _PREFIX, profile.private_folder(""))
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
    return Path(name)


def _edit_until_valid(profile: Profile, draft: Path, before: bytes, blank: bytes) -> bool:
    def swap(current: bytes) -> bytes:
        if current != before:
            raise ConfigError(f"{profile.config_file} changed meanwhile. Saving would undo that.")
        edited = draft.read_bytes()
        return before if edited == blank else edited

    while True:
        _run_editor(draft)
        try:
            return write_config(profile, swap)
        except ConfigError as error:
            is_overtaken = stored_bytes(profile.config_file) != before
            if is_overtaken or not sys.stdin.isatty():
                raise
            complain(str(error))
            if not confirmed("Edit it again?"):
                raise ConfigError("The edit was not saved.") from None


def _run_editor(path: Path) -> None:
    command = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    usual = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C is the editor's
    try:
        status = subprocess.call([*shlex.split(command), str(path)])
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ConfigError(f"Cannot run {command}: {cause}. Check $VISUAL and $EDITOR.") from None
    finally:
        signal.signal(signal.SIGINT, usual)
    if status:
        raise ConfigError(f"{command} exited with {status}, so nothing was changed.")
