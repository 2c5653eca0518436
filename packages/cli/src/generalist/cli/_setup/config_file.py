"""Reading `config.toml`: its sections, and checking each value."""

import difflib
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from generalist.archive import MemorySettings
from generalist.cli._setup.seats import SeatSettings
from generalist.cli._setup.text_files import read_user_file
from generalist.core import AgentSettings, ConfigError, PolicySettings, Settings, ToolsSettings
from generalist.inference_mlx import EngineSettings
from generalist.providers import ProviderSettings
from generalist.repl import ReplSettings
from generalist.tools import (
    BrowserSettings,
    CompressionSettings,
    FetchSettings,
    KernelSettings,
    LessonSettings,
    PluginSettings,
    PostureSettings,
    SearchSettings,
    SkillSettings,
    SubagentSettings,
)
from generalist.tui import TuiSettings

SECTIONS: dict[str, type[Settings]] = {
    "agent": AgentSettings,
    "policy": PolicySettings,
    "kernel": KernelSettings,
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
    "embedded": EngineSettings,
    "repl": ReplSettings,
    "tui": TuiSettings,
}
# Sections that the user names, as in [providers.work].
_NAMED: dict[str, type[Settings]] = {"providers": ProviderSettings, "seats": SeatSettings}

Layer = dict[str, dict[str, Any]]


def read_config_file(path: Path, warn: Callable[[str], None]) -> Layer:
    try:
        document = tomllib.loads(read_user_file(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f'{path} is not valid TOML: {error}. Each setting is a line like: name = "value"'
        ) from None
    layer: Layer = {}
    for section, key, value in _settings(document):
        name = f"[{section}] {key}" if section else key
        if not (model := _model_of(section)) or key not in model.model_fields:
            if model is SeatSettings:  # To ignore it could give the seat more than was meant.
                raise ConfigError(f"{path}: {name} is not a setting.{_nearest(section, key)}")
            warn(f"{path}: {name} is not a setting, and is ignored.{_nearest(section, key)}")
            if model:
                layer.setdefault(section, {})
        elif key in layer.setdefault(section, {}):
            raise ConfigError(f"{path}: {name} is set twice, in two spellings. Keep one.")
        else:
            layer[section][key] = checked(section, key, value, f"{path}: {name}")
    return layer


def _settings(document: dict[str, Any]) -> Iterator[tuple[str, str, object]]:
    def plain(name: str) -> str:
        return name.strip().lower().replace("-", "_")

    for name, content in document.items():
        if not isinstance(content, dict):
            yield "", plain(name), content
            continue
        for key, value in content.items():
            inner_name = key.strip().lower() if plain(name) in _NAMED else plain(key)
            section = f"{plain(name)}.{inner_name}"
            if _model_of(section) and isinstance(value, dict):
                yield from ((section, plain(inner), each) for inner, each in value.items())
            else:
                yield plain(name), plain(key), value


def _model_of(section: str) -> type[Settings] | None:
    kind, dot, _ = section.partition(".")
    return SECTIONS.get(section) or (_NAMED.get(kind) if dot else None)


def _nearest(section: str, key: str) -> str:
    named = None if section in SECTIONS else _model_of(section)
    models = {section: named} if named else SECTIONS
    known = {f"[{name}] {field}": field for name, m in models.items() for field in m.model_fields}
    misplaced = [name for name, field in known.items() if field == key]
    near = misplaced or difflib.get_close_matches(f"[{section or key}] {key}", known, 1, 0.55)
    return f" Did you mean {near[0]}?" if near else ""


def checked(section: str, key: str, value: object, where: str) -> object:
    model = _model_of(section)
    assert model
    annotation = model.model_fields[key].annotation
    if isinstance(value, bool) and annotation is not bool:
        raise ConfigError(
            f"{where} cannot be true or false. {model.model_fields[key].description or ''}"
        )
    if isinstance(value, str):
        is_choice = Literal in map(get_origin, (annotation, *get_args(annotation)))
        value = value.strip().lower() if is_choice else value.strip()
        value = (value,) if get_origin(annotation) in (tuple, list) else value
    try:
        return getattr(model.model_validate({key: value}), key)
    except ValidationError as error:
        shown = "that" if isinstance(value, dict) or "key" in key else repr(value)  # may be secret
        raise ConfigError(f"{where} cannot be {shown}. {error.errors()[0]['msg']}.") from None
