"""Reading `config.toml`: its sections, and checking each value.

A setting is a field of a `Settings` class in the package that uses it. A new class is added to
`SECTIONS`, and the docs, `config show` and `config reference` then follow.
"""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from generalist.archive import MemorySettings
from generalist.cli._config.profile import read_user_file
from generalist.core import ConfigError
from generalist.core._internal import (
    AgentSettings,
    Policy,
    PolicySettings,
    Settings,
    ToolsSettings,
    setting,
)
from generalist.gateway import CHANNELS, GatewaySettings
from generalist.gateway._internal import AgentOverrides, JobSettings
from generalist.inference_mlx import EngineSettings
from generalist.providers import ProviderSettings
from generalist.repl import ReplSettings
from generalist.tools import (
    BrowserSettings,
    CheckSettings,
    CompressionSettings,
    FetchSettings,
    KernelSettings,
    SearchSettings,
    SubagentSettings,
)
from generalist.tools._internal import (
    LessonSettings,
    PluginSettings,
    PostureSettings,
    SkillSettings,
)
from generalist.tui import TuiSettings


def _added_to(name: str) -> Any:
    return setting(default=(), description=f"Added to `{name}`.")


class _PolicyOverrides(Settings):
    policy: Policy | None = setting(default=None, description="In place of `[policy] mode`.")
    allow: tuple[str, ...] = _added_to("[policy] allow")
    deny: tuple[str, ...] = _added_to("[policy] deny")
    hide: tuple[str, ...] = _added_to("[policy] hide")
    folders: tuple[str, ...] = _added_to("[policy] folders")
    hosts: tuple[str, ...] = _added_to("[policy] hosts")


class SeatSettings(AgentOverrides, _PolicyOverrides):
    """What `--seat NAME` changes. What it leaves out stays as the rest of the file has it."""


SECTIONS: dict[str, type[Settings]] = {
    "agent": AgentSettings,
    "policy": PolicySettings,
    "kernel": KernelSettings,
    "checks": CheckSettings,
    "tools": ToolsSettings,
    "tools.http_fetch": FetchSettings,
    "tools.web_search": SearchSettings,
    "tools.browser": BrowserSettings,
    "tools.subagent": SubagentSettings,
    "compression": CompressionSettings,
    "memory": MemorySettings,
    "lessons": LessonSettings,
    "skills": SkillSettings,
    "posture": PostureSettings,
    "plugins": PluginSettings,
    "jobs": JobSettings,
    "gateway": GatewaySettings,
    **{f"channels.{name}": kind.settings for name, kind in CHANNELS.items()},
    "embedded": EngineSettings,
    "repl": ReplSettings,
    "tui": TuiSettings,
}
# Sections that the user names, as in [providers.work].
NAMED: dict[str, type[Settings]] = {"providers": ProviderSettings, "seats": SeatSettings}

# What comes along with text that is copied from a page or a chat.
_PASTING_REMEDIES = {
    r"(?m)^```": "Remove the ``` lines of the Markdown fence.",
    r"(?m)^[^#\n\"']*\u00a0": "Replace its non-breaking spaces with ordinary ones.",
    r"=\s*[\u2018\u201c]": "Replace its curly quotes with straight ones.",
}
# Where other agents keep a setting, and where it is here.
_OTHER_AGENTS_NAMES = {
    "agent.show_reasoning": "[tui] thinking_display",
    "client.base_url": "[providers.NAME] base_url",
    "tools.kernel": "[kernel]",
}

Layer = dict[str, dict[str, Any]]
"""The checked values from one origin, such as the file or the flags, by section and key."""


def read_config_file(path: Path, warn: Callable[[str], None]) -> Layer:
    return parse_config(read_user_file(path), path, warn)


def parse_config(
    text: str,
    path: Path,
    warn: Callable[[str], None],
    refuse: Callable[[ConfigError], None] | None = None,
) -> Layer:
    """A bad setting raises `ConfigError`, or with `refuse` goes there and is left out."""
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(not_toml(text, path, error)) from None
    layer: Layer = {}
    for section, key, value in each_setting(document):
        try:
            _add_setting(layer, section, key, value, path, warn)
        except ConfigError as error:
            if not refuse:
                raise
            refuse(error)
    return layer


def not_toml(text: str, path: Path, error: Exception) -> str:
    """What to tell the user of a file that does not parse."""
    remedies = (remedy for signs, remedy in _PASTING_REMEDIES.items() if re.search(signs, text))
    remedy = next(remedies, 'Each setting is a line like: name = "value".')
    return f"{path} is not valid TOML: {error}. {remedy} `generalist config edit` opens it."


def _add_setting(
    layer: Layer, section: str, key: str, value: object, path: Path, warn: Callable[[str], None]
) -> None:
    where = f"{path}: [{section}] {key}" if section else f"{path}: {key}"
    model = settings_class_of(section)
    if model is None or key not in model.declared:
        if model is SeatSettings:  # To ignore it could give the seat more than was meant.
            raise ConfigError(f"{where} is not a setting.{_nearest(section, key)}")
        warn(f"{where} is not a setting, and is ignored.{_nearest(section, key)}")
        if model:
            layer.setdefault(section, {})
    elif key in layer.setdefault(section, {}):
        raise ConfigError(f"{where} is set twice, in two spellings. Keep one.")
    else:
        layer[section][key] = checked(section, key, value, where)


def plain(name: str) -> str:
    """A section's or a setting's name, in the one spelling that is compared."""
    return name.strip().lower().replace("-", "_")


def each_setting(document: dict[str, Any]) -> Iterator[tuple[str, str, object]]:
    """Each section, key and value, whether or not there is such a setting."""
    for name, content in document.items():
        if not isinstance(content, dict):
            yield "", plain(name), content
            continue
        for key, value in content.items():
            inner_name = key.strip().lower() if plain(name) in NAMED else plain(key)
            section = f"{plain(name)}.{inner_name}"
            if settings_class_of(section) and isinstance(value, dict):
                yield from ((section, plain(inner), each) for inner, each in value.items())
            else:
                yield plain(name), plain(key), value


def settings_class_of(section: str) -> type[Settings] | None:
    kind, dot, _ = section.partition(".")
    return SECTIONS.get(section) or (NAMED.get(kind) if dot else None)


def not_a_setting(section: str, key: str) -> str:
    """What to do instead, for the things that people expect to find in this file."""
    if section == "memory" and key in ("enabled", "capture"):
        return "`generalist memory resume` turns capture on, for one scope."
    if elsewhere := _OTHER_AGENTS_NAMES.get(f"{section}.{key}"):
        return f"Use {elsewhere}."
    if key in ("api_key", "key", "token"):
        return "Keys are stored by `generalist auth set`."
    return ""


def _nearest(section: str, key: str) -> str:
    if remedy := not_a_setting(section, key):
        return f" {remedy}"
    named = None if section in SECTIONS else settings_class_of(section)
    models = {section: named} if named else SECTIONS
    known = {
        f"[{name}] {field}": field for name, model in models.items() for field in model.declared
    }
    misplaced = [name for name, field in known.items() if field == key]
    near = misplaced or difflib.get_close_matches(f"[{section or key}] {key}", known, 1, 0.55)
    return f" Did you mean {near[0]}?" if near else ""


def checked(section: str, key: str, value: object, where: str) -> object:
    """The value as the setting takes it. Raises a `ConfigError` that begins with `where`."""
    from pydantic_core import ValidationError  # A start may have nothing to check.

    model = settings_class_of(section)
    assert model
    annotation: object = model.declared[key].kind
    if isinstance(value, bool) and annotation is not bool:
        raise ConfigError(f"{where} cannot be true or false. {model.declared[key].description}")
    if isinstance(value, str):
        is_choice = Literal in map(get_origin, (annotation, *get_args(annotation)))
        value = value.strip().lower() if is_choice else value.strip()
        if get_origin(annotation) in (tuple, list):
            value = (value,)
    try:
        return getattr(model(**{key: value}), key)
    except ValidationError as error:
        first = error.errors()[0]
        may_be_secret = (
            isinstance(value, dict)
            or key in ("headers", "secret")
            or key.endswith(("_env", "_command", "url"))
        )
        shown = "that" if may_be_secret else repr(value)
        inner = f" ({first['loc'][-1]})" if isinstance(value, dict) and first["loc"][1:] else ""
        raise ConfigError(f"{where} cannot be {shown}. {first['msg']}{inner}.") from None
