"""Describing the settings: those in force, and an annotated example of them all."""

import json
import re
import textwrap
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from generalist.cli._config.file import NAMED, SECTIONS, plain
from generalist.cli._config.keys import is_variable
from generalist.cli._config.names import SettingName
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config, SettingOrigin
from generalist.core import Redactor
from generalist.core._internal import Setting, Settings, is_secret_name
from generalist.providers import PROVIDER_NAMES
from generalist.providers._internal import base_url_variables

_IN_URL = re.compile(r"(?<=://)\S+(?=@)|(?<=[?&#])([^=&#\s]+=)?[^&#\s]+")
_REFERENCE = re.compile(r"((Bearer|Basic|Token) )?\$\{\w+\}", re.IGNORECASE)
_INTRODUCTION = """\
# Every setting of ~/.generalist/config.toml, as `generalist config reference` prints it.
# Remove the # before a setting to use it. Its value here is the default, unless it says otherwise.
# Flags, the environment and ~/.generalist.env outrank this file. Keys belong in the last of those.
"""
_EXAMPLES: dict[object, object] = {bool: True, int: 1000, float: 60.0, tuple: [], dict: {}}

_Row = dict[str, Any]


def describe_settings(config: Config, environment: Environment, within: str = "") -> list[_Row]:
    """A row for each setting, or each `within` a section, with its origin and secrets masked."""
    rows = {row["key"]: row for row in (*_settings(config), *_addresses(config, environment))}
    redactor = Redactor(environment.secrets)
    for key, row in rows.items():
        row["value"] = _masked(key.rpartition(".")[2], row["value"], redactor)
    return [row for key, row in rows.items() if not within or _is_within(key, within)]


def describe_one(config: Config, environment: Environment, name: SettingName) -> _Row:
    """Its value is `None` if it is not set."""
    key = f"{name.section}.{name.key}"
    rows = (row for row in describe_settings(config, environment) if row["key"] == key)
    row = next(rows, _row(key, None, SettingOrigin("default")))
    value = row["value"]
    for inner in name.inner:
        table = value if isinstance(value, dict) else {}
        value = next((table[each] for each in table if plain(each) == plain(inner)), None)
    return row | {"key": str(name), "value": value}


def _settings(config: Config) -> Iterator[_Row]:
    sections: dict[str, Settings] = {name: config[model] for name, model in SECTIONS.items()}
    sections |= {f"providers.{name}": each for name, each in config.providers.items()}
    sections |= {f"seats.{name}": each for name, each in config.seats.items()}
    for section, settings in sections.items():
        for key, value in settings.to_json().items():
            yield _row(f"{section}.{key}", value, config.origin(section, key))


def _addresses(config: Config, environment: Environment) -> Iterator[_Row]:
    """A variable outranks a provider's `base_url`."""
    for name in dict.fromkeys([*PROVIDER_NAMES, *config.providers]):
        variables = base_url_variables(name)
        if variable := next(filter(environment.merged.get, variables), None):
            origin = SettingOrigin(environment.source_of(variable), variable)
            yield _row(f"providers.{name}.base_url", environment.merged[variable], origin)


def _row(key: str, value: object, origin: SettingOrigin) -> _Row:
    return {"key": key, "value": value, "source": origin.kind, "via": origin.name}


def _masked(key: str, value: object, redactor: Redactor) -> object:
    if isinstance(value, list):
        return [_masked(key, each, redactor) for each in value]
    if isinstance(value, dict):
        # Any header may be a credential, whatever it is called.
        return {
            name: _masked(key if key == "headers" else name, each, redactor)
            for name, each in value.items()
        }
    if not (isinstance(value, str) and value) or _REFERENCE.fullmatch(value):
        return value
    is_secret = key == "headers" or is_secret_name(key)
    if is_secret and not (key.endswith("_env") and is_variable(value)):
        return Redactor.MASK
    if "://" in value:
        value = _IN_URL.sub(lambda found: (found[1] or "") + Redactor.MASK, value)
    return redactor.mask(value)


def _is_within(key: str, start: str) -> bool:
    return f"{plain(key)}.".startswith(f"{plain(start)}.")


def annotated_example() -> str:
    """A `config.toml` with every setting, made from the sections' own classes. It sets nothing."""
    lines = [_INTRODUCTION]
    for section, model in SECTIONS.items():
        lines += [f"[{section}]", *_example_lines(model)]
    for kind, model in NAMED.items():
        lines += [*_comment((model.__doc__ or "").partition("\n")[0]), f"# [{kind}.NAME]"]
        lines += _example_lines(model)
    return "\n".join(lines)


def _example_lines(model: type[Settings]) -> Iterator[str]:
    for key, field in model.declared.items():
        yield from _comment(" ".join(_notes(field)))
        example = field.example or _example(key, _kind(field.annotation))
        value = example if field.default is None else field.default
        yield f"# {key} = {json.dumps(value, default=str)}\n"


def _notes(field: Setting) -> Iterator[str]:
    yield field.description
    kind = _kind(field.annotation)
    if get_origin(kind) is Literal:
        yield f"One of: {', '.join(map(str, get_args(kind)))}."
    elif isinstance(kind, type) and issubclass(kind, Settings):
        yield f"A table with: {', '.join(kind.declared)}."
    if field.default is None:
        yield "Not set by default."


def _kind(annotation: Any) -> Any:
    """The type, without `| None` and constraints."""
    while get_origin(annotation) in (Union, UnionType, Annotated):
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    return annotation


def _example(key: str, kind: Any) -> object:
    if key.endswith("_url"):
        return "https://example.com"
    if get_origin(kind) is Literal:
        return get_args(kind)[0]
    if isinstance(kind, type) and issubclass(kind, Settings):
        return {}
    return _EXAMPLES.get(get_origin(kind) or kind, "")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text.strip(), 100, initial_indent="## ", subsequent_indent="## ")
