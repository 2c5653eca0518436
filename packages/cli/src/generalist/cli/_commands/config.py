"""`generalist config set`, `unset`, `path` and `backups`. None needs a file that loads."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.sessions import confirmed
from generalist.cli._config.file import read_config_file
from generalist.cli._config.keys import is_variable
from generalist.cli._config.names import Name, read_name, read_value
from generalist.cli._config.profile import Profile
from generalist.cli._config.reference import reference
from generalist.cli._config.settings import load_config
from generalist.cli._config.writing import config_backups, set_settings, stored_bytes, write_config
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.core import ConfigError, MissingKey, sanitise
from generalist.core._internal import one_line
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import PROVIDER_NAMES, open_provider


def print_path(options: Options) -> int:
    print(Profile.find().config_file)
    return exit_status.DONE


def set_value(options: Options) -> int:
    words = list(options.prompt)
    words = words[0].split("=", 1) if len(words) == 1 else words
    if len(words) != 2:
        raise UsageError("Give a name and one value, as in: generalist config set tui.theme light")
    name = read_name(words[0])
    profile = Profile.find()
    if name.key == "api_key_env" and not is_variable(words[1]):
        raise ConfigError(
            f"{name} takes the name of a variable, such as MY_API_KEY. "
            "The key itself is for `generalist auth set`."
        )
    if name.path == ("agent", "provider"):
        _check_provider(profile, words[1].strip("\"' ").lower())
    set_settings(profile, {name.path: read_value(name, words[1])})
    _warn_unless_in_force(profile, name)
    return exit_status.DONE


def unset_value(options: Options) -> int:
    if len(options.prompt) != 1:
        raise UsageError("Name one setting, as in: generalist config unset agent.model")
    dotted = options.prompt[0]
    profile = Profile.find()
    # It may be a whole section, or a misspelt setting that the loader warns about.
    if not set_settings(profile, {tuple(dotted.split(".")): None}):
        complain(f"{read_name(dotted)} is not in {profile.config_file}, so nothing changed.")
    return exit_status.DONE


def list_backups(options: Options) -> int:
    rows = [
        {
            "name": path.name,
            "saved": datetime.fromtimestamp(facts.st_mtime).astimezone().isoformat("T", "seconds"),
            "bytes": facts.st_size,
            "path": str(path),
        }
        for path in config_backups(Profile.find())
        for facts in [path.stat()]
    ]
    print_rows(options, rows, "saved", "path", empty="config.toml has no backups yet.")
    return exit_status.DONE


def restore_backup(options: Options) -> int:
    profile = Profile.find()
    named = " ".join(options.prompt)
    backups = config_backups(profile)
    matching = (path for path in backups if named in ("", path.name, path.stem))
    backup = next(matching, Path(named))
    if not backup.is_file():
        missing = f"no backup {one_line(named, 200)}" if named else "no backup"
        raise UsageError(f"There is {missing}. See `generalist config backups list`.")
    data = stored_bytes(backup)
    try:
        is_changed = write_config(profile, lambda current: data)
    except ConfigError as error:
        raise ConfigError(f"{backup.name} was not restored. {error}") from None
    undo = "`generalist config backups restore` undoes this."
    print(sanitise(f"Restored {backup.name}. {undo}" if is_changed else "It is the same already."))
    return exit_status.DONE


def _check_provider(profile: Profile, provider: str) -> None:
    try:
        own = load_config(profile, profile.read_environment(), Options(), lambda _: None).providers
    except ConfigError:
        return  # This may be the very change that mends the file.
    if provider not in (known := sorted({*PROVIDER_NAMES, *own, EmbeddedProvider.name})):
        raise ConfigError(
            f"There is no provider {one_line(provider, 60)!r}. Choose from {', '.join(known)}, "
            "or first set providers.NAME.base_url."
        )


def _warn_unless_in_force(profile: Profile, name: Name) -> None:
    try:
        environment = profile.read_environment()
        config = load_config(profile, environment, Options(), complain)
        source = config.sources.get((name.section, name.key))
        if source and source.name:
            complain(f"{source.name} is set, and outranks this.")
        provider = name.section.partition("providers.")[2] or None
        if name.path == ("agent", "provider"):
            provider = config.agent.provider
            if config.agent.model:
                complain(f"agent.model is still {config.agent.model}. Set or unset it to suit.")
        if provider and provider.lower() != EmbeddedProvider.name:
            with suppress(MissingKey):
                open_provider(provider, "any", environment.merged, config.providers)
    except ConfigError as error:
        complain(f"It is saved, but there is more to mend. {error}")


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
    return exit_status.DONE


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
