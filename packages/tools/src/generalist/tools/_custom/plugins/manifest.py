"""A plugin's `plugin.toml`."""

import json
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.core._internal import JsonObject
from generalist.tools._custom.hooks.documents import parse, read_text
from generalist.tools._custom.plugins.grants import Grants
from generalist.tools._custom.plugins.names import check_tool_name

MANIFEST = "plugin.toml"


class Manifest(NamedTuple):
    name: str
    description: str
    module: Path
    parameters: JsonObject
    asks: Grants
    text: str


def read_manifest(source: Path) -> Manifest:
    """From the file, or the folder that holds it. Raises `ConfigError`."""
    path = source
    if source.is_dir():
        path = next((p for p in source.iterdir() if p.name.lower() == MANIFEST), source / MANIFEST)
    elif source.suffix.lower() != ".toml":
        raise ConfigError(f"{source} is no plugin. Name a folder that has a {MANIFEST}.")
    try:
        text = read_text(path)
        fields = parse(text, ("name", "description", "module", "parameters", "asks"))
        return Manifest(
            check_tool_name(_text(fields, "name")),
            _text(fields, "description"),
            path.parent / _relative(_text(fields, "module")),
            _schema(fields.get("parameters", {})),
            Grants.parse(fields.get("asks", {})),
            text,
        )
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}.") from None


def _text(fields: JsonObject, key: str) -> str:
    value = fields.get(key)
    if not (isinstance(value, str) and value.strip()):
        raise ConfigError(f'it needs {key} = "..."')
    return value.strip()


def _relative(name: str) -> Path:
    path = Path(name)
    if path.is_absolute() or ".." in path.parts or path.suffix.lower() not in (".wasm", ".wat"):
        raise ConfigError("module must name a .wasm or .wat file within the plugin's folder")
    return path


def _schema(given: object) -> JsonObject:
    usual: JsonObject = {"properties": {}, "required": [], "additionalProperties": False}
    if not (isinstance(given, dict) and _describes_arguments(schema := usual | given)):
        raise ConfigError(
            "parameters must be a JSON schema, with a table under properties for each argument"
        )
    try:
        json.dumps(schema, allow_nan=False)
    except (TypeError, ValueError):
        raise ConfigError("parameters can hold no date, inf or nan") from None
    return schema | {"type": "object"}


def _describes_arguments(schema: JsonObject) -> bool:
    properties = schema["properties"]
    required = schema["required"]
    return (
        isinstance(properties, dict)
        and isinstance(required, list)
        and all(isinstance(each, dict) for each in properties.values())
        and all(isinstance(name, str) and name in properties for name in required)
    )
