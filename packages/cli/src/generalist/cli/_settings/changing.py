"""`generalist config set`, `unset`, `path` and `backups`. None needs a file that loads."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._listing import print_rows
from generalist.cli._settings.keys import is_variable
from generalist.cli._settings.names import Name, read_name, read_value
from generalist.cli._setup.backups import config_backups
from generalist.cli._setup.config import load_config
from generalist.cli._setup.profile import Profile
from generalist.cli._setup.writing import set_settings, stored_bytes, write_config
from generalist.core import ConfigError, MissingKey, sanitise
from generalist.core._internal import one_line
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import PROVIDER_NAMES, open_provider


def print_path(options: Options) -> int:
    print(Profile.find().config_file)
    return _exit.DONE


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
    return _exit.DONE


def unset_value(options: Options) -> int:
    if len(options.prompt) != 1:
        raise UsageError("Name one setting, as in: generalist config unset agent.model")
    dotted = options.prompt[0]
    profile = Profile.find()
    # It may be a whole section, or a misspelt setting that the loader warns about.
    if not set_settings(profile, {tuple(dotted.split(".")): None}):
        complain(f"{read_name(dotted)} is not in {profile.config_file}, so nothing changed.")
    return _exit.DONE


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
    return _exit.DONE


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
    return _exit.DONE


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
