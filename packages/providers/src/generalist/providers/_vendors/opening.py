"""Choosing a provider by name, or by the keys that are set."""

from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType

from generalist.core import ConfigError, MissingKey
from generalist.core._internal import one_line
from generalist.providers._http.address import WHERE_KEYS_GO
from generalist.providers._vendors.records import KEYED_VENDORS, VENDORS
from generalist.providers._vendors.remote import Remote, RemoteProvider
from generalist.providers._vendors.settings import ProviderSettings
from generalist.providers._vendors.target import resolve

_NO_SETTINGS: Mapping[str, ProviderSettings] = MappingProxyType({})


def open_provider(
    name: str | None,
    model: str | None,
    environment: Mapping[str, str],
    settings: Mapping[str, ProviderSettings] = _NO_SETTINGS,
) -> RemoteProvider:
    """The named provider, or with no name the first vendor that has a key in `environment`.

    `settings` holds the `[providers.NAME]` tables. Nothing is contacted yet. Raises `ConfigError`.
    """
    environment = _without_blanks(environment)
    tables = _tables(settings)
    name = name.strip().lower() if name else _choose(environment, tables)
    if name not in tables:
        raise ConfigError(
            f'There is no provider "{one_line(name, 60)}". Choose one of '
            f"{', '.join(sorted(tables))}, or define it as [providers.NAME] in config.toml."
        )
    target = resolve(name, tables[name], environment)
    model = (model or "").strip() or next(iter(target.models), "")
    if not model and not target.vendor.is_local:
        raise ConfigError(
            f"The provider {name} has no default model. "
            f"Name one with --model, or set model in [providers.{name}]."
        )
    return Remote(target, model)


def suggested_models(
    environment: Mapping[str, str], settings: Mapping[str, ProviderSettings] = _NO_SETTINGS
) -> list[tuple[str, str]]:
    """A provider's name and a model, for each that is worth offering and lacks no key."""
    environment = _without_blanks(environment)
    pairs: list[tuple[str, str]] = []
    for name, table in _tables(settings).items():
        with suppress(ConfigError):
            target = resolve(name, table, environment)
            if target.key or name not in KEYED_VENDORS:
                pairs += ((name, model) for model in target.models)
    return pairs


def _without_blanks(environment: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in environment.items() if value.strip()}


def _tables(settings: Mapping[str, ProviderSettings]) -> dict[str, ProviderSettings]:
    # Unlike the constructor, this does not build the validator, which start-up would wait for.
    built_in = dict.fromkeys(VENDORS, ProviderSettings.model_construct())
    return built_in | {one_line(name, 60).lower(): table for name, table in settings.items()}


def _choose(environment: Mapping[str, str], tables: Mapping[str, ProviderSettings]) -> str:
    for name, (_, variable) in KEYED_VENDORS.items():
        redirected = name == "openai" and "OPENAI_BASE_URL" in environment
        if redirected or (tables[name].api_key_env or variable) in environment:
            return name
    raise MissingKey(
        "No API key is set. Set OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY "
        f"{WHERE_KEYS_GO}, use a local server with --local, or run a model here with --embedded."
    )
