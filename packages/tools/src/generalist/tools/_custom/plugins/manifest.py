"""A plugin's `plugin.toml`: its tool's name and parameters, and the grants that it asks for."""

import json
import keyword
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, known_key_variables, lazy_regex, record
from generalist.tools._custom.toml_files import checked_table, parse_lenient_json, read_text

_NAME = lazy_regex(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = ("python", "update_goal", "ToolError")

_HOST = lazy_regex(r"([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:[0-9]{1,5})?")

MANIFEST = "plugin.toml"


def check_tool_name(name: object) -> str:
    """Return a name that suits every provider and can be a function's name in scripts.

    Any other raises `ConfigError`.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name) or keyword.iskeyword(name):
        raise ConfigError(
            f"{name!r} cannot be a tool's name: use a letter and then up to 63 letters, digits "
            "or underscores, and no Python keyword"
        )
    if name in _RESERVED:
        raise ConfigError(f"the name {name} is reserved, so choose another")
    return name


@record
class Grants:
    """What a WASM tool may reach: folders to read or write, environment variables and hosts.

    A manifest can ask for these, and only the user can grant them.
    """

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    host: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: object) -> "Grants":
        kinds = {}
        for kind, value in checked_table(given, ("read", "write", "env", "host")).items():
            values = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(each, str) and each and "\0" not in each for each in values):
                raise ConfigError(f"{kind} must be a list of names, and not {value!r}")
            kinds[kind] = tuple(dict.fromkeys(values))
        return cls(**kinds)

    def resolved(self, cwd: Path) -> "Grants":
        """Check the grants for storing, and make their folders absolute. Raises `ConfigError`."""
        hosts = tuple(host.lower() for host in self.host)
        for host in hosts:
            if not _HOST.fullmatch(host):
                raise ConfigError(f"{host} is not a host. Write it as example.com or HOST:PORT.")
        if keys := known_key_variables().intersection(self.env):
            raise ConfigError(f"{min(keys)} is one of generalist's own keys, which no plugin gets.")
        read = tuple(_folder(cwd, name) for name in self.read)
        write = tuple(_folder(cwd, name) for name in self.write)
        return replace(self, read=read, write=write, host=hosts)

    def as_json(self) -> dict[str, list[str]]:
        return {kind: list(values) for kind, values in asdict(self).items() if values}


def _folder(cwd: Path, name: str) -> str:
    given = Path.home() / name[2:] if name.startswith("~/") else cwd / name
    folder = given.resolve()
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder. Make it first, or grant another.")
    return str(folder)


class PluginManifest(NamedTuple):
    """A checked `plugin.toml`. `text` is the file as written, which installing copies."""

    name: str
    description: str
    module: Path
    parameters: JsonObject
    asks: Grants
    text: str


def read_manifest(source: Path) -> PluginManifest:
    """Read a manifest, given the file or the folder that holds it. Raises `ConfigError`."""
    path = source
    if source.is_dir():
        path = next((p for p in source.iterdir() if p.name.lower() == MANIFEST), source / MANIFEST)
    elif source.suffix.lower() != ".toml":
        raise ConfigError(f"{source} is no plugin. Name a folder that has a {MANIFEST}.")
    try:
        text = read_text(path)
        fields = parse_lenient_json(text, ("name", "description", "module", "parameters", "asks"))
        return PluginManifest(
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
    schema = usual | given if isinstance(given, dict) else None
    if schema is None or not _describes_arguments(schema):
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
