"""`generalist config show` and `get`: the settings in force, and where each came from."""

import json
import re
from collections.abc import Iterator
from typing import Any

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.file import SECTIONS, plain
from generalist.cli._config.keys import is_variable
from generalist.cli._config.names import read_name
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config, Source
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.core import Redactor, sanitise
from generalist.core._internal import Settings, is_secret_name
from generalist.providers import PROVIDER_NAMES

_IN_URL = re.compile(r"(?<=://)\S+(?=@)|(?<=[?&#])([^=&#\s]+=)?[^&#\s]+")
_REFERENCE = re.compile(r"((Bearer|Basic|Token) )?\$\{\w+\}", re.IGNORECASE)

_Row = dict[str, Any]


def show(options: Options) -> int:
    rows = _rows(options)
    if start := ".".join(options.prompt):
        rows = [row for row in rows if _is_within(row["key"], start)]
        if not rows:
            read_name(start)
    if not options.json:
        for row in rows:
            value = "(not set)" if row["value"] is None else _as_text(row["value"])
            row["setting"] = f"{row['key']} = {value}" + f"  ({row['via']})" * bool(row["via"])
    print_rows(options, rows, "source", "setting", empty="It is not set.")
    return exit_status.DONE


def get(options: Options) -> int:
    if len(options.prompt) != 1:
        raise UsageError("Name one setting, as in: generalist config get agent.model")
    name = read_name(options.prompt[0])
    unset = _row(f"{name.section}.{name.key}", None, Source("default"))
    row = next((row for row in _rows(options) if row["key"] == unset["key"]), unset)
    value = row["value"]
    for inner in name.inner:
        table = value if isinstance(value, dict) else {}
        value = next((table[key] for key in table if plain(key) == plain(inner)), None)
    if options.json:
        print(json.dumps(row | {"key": str(name), "value": value}, indent=2))
    elif value is not None:
        print(sanitise(value if isinstance(value, str) else _as_text(value)))
    return exit_status.DONE


def _rows(options: Options) -> list[_Row]:
    _, environment, config = read_setup(options, complain)
    rows = {row["key"]: row for row in (*_settings(config), *_addresses(config, environment))}
    redactor = Redactor(environment.secrets)
    for key, row in rows.items():
        row["value"] = _masked(key.rpartition(".")[2], row["value"], redactor)
    return list(rows.values())


def _settings(config: Config) -> Iterator[_Row]:
    sections: dict[str, Settings] = {name: config[model] for name, model in SECTIONS.items()}
    sections |= {f"providers.{name}": each for name, each in config.providers.items()}
    sections |= {f"seats.{name}": each for name, each in config.seats.items()}
    for section, settings in sections.items():
        for key, value in settings.model_dump(mode="json", warnings=False).items():
            source = config.sources.get((section, key), Source("default"))
            yield _row(f"{section}.{key}", value, source)


def _addresses(config: Config, environment: Environment) -> Iterator[_Row]:
    """A variable outranks a provider's `base_url`."""
    for name in dict.fromkeys([*PROVIDER_NAMES, *config.providers]):
        variables = [f"{re.sub('[^A-Z0-9]', '_', name.upper())}_BASE_URL"]
        variables += ["OPENAI_BASE_URL"] * (name == "local")
        if variable := next(filter(environment.merged.get, variables), None):
            source = Source(environment.source_of(variable), variable)
            yield _row(f"providers.{name}.base_url", environment.merged[variable], source)


def _row(key: str, value: object, source: Source) -> _Row:
    return {"key": key, "value": value, "source": source.kind, "via": source.name}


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


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
