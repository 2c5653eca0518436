"""Asking for what a channel lacks."""

import base64
import os
from collections.abc import Mapping

from generalist.cli._settings.asking import ask, ask_secret, refuse, say
from generalist.cli._settings.names import Name, read_value
from generalist.cli._setup.config import Config
from generalist.core import ConfigError
from generalist.gateway import CHANNELS

Settings = dict[tuple[str, ...], object]


def fill_in(
    name: str, given: Settings, config: Config, variables: Mapping[str, str]
) -> tuple[Settings, dict[str, str]]:
    """The settings to write, `given` among them, and the keys to store."""
    kind = CHANNELS[name]
    settings = dict(given)
    current = config[kind.settings]
    for key in kind.required:
        if not getattr(current, key) and (path := ("channels", name, key)) not in settings:
            settings[path] = _new_secret() if key == "secret" else _setting(name, key)
    if name not in config.channels and not settings:
        settings["channels", name, "allow"] = []  # A section that sets nothing is off.
    return settings, {key: _key(key) for key in kind.keys if key not in variables}


def _setting(channel: str, key: str) -> object:
    say(CHANNELS[channel].settings.model_fields[key].description or "")
    while True:
        try:
            if answer := ask(key):
                return read_value(Name(f"channels.{channel}", key), answer)
            refuse(f"{channel} needs {key}.")
        except ConfigError as error:
            refuse(str(error))


def _key(variable: str) -> str:
    while not (key := ask_secret(f"{variable} (it stays hidden)")):
        refuse(f"It needs {variable}. docs/channels.md says where to get that.")
    return key


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(os.urandom(24)).decode()}"
