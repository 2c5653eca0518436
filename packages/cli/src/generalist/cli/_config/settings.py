"""The settings in force. Flags outrank the environment, `.generalist.env` and `config.toml`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.file import (
    SECTIONS,
    Layer,
    SeatSettings,
    checked,
    parse_config,
    read_config_file,
)
from generalist.cli._config.profile import Environment, Profile
from generalist.core import ConfigError, Rules
from generalist.core._internal import (
    AgentSettings,
    PolicySettings,
    Settings,
    ToolsSettings,
    is_secret_name,
)
from generalist.gateway import CHANNELS, SessionSettings
from generalist.gateway._internal import ChannelSettings
from generalist.providers import ProviderSettings
from generalist.providers._internal import VENDORS

_GEMINI = {"provider": "openrouter", "model": "google/gemini-3.7-flash"}
_Section = TypeVar("_Section", bound=Settings)
_RULES = ("allow", "deny", "hide")
_VARIABLES = {
    "GENERALIST_PROVIDER": ("agent", "provider"),
    "GENERALIST_MODEL": ("agent", "model"),
    "GENERALIST_POLICY": ("policy", "mode"),
    "GENERALIST_JOBS_URL": ("jobs", "url"),
}


class Source(NamedTuple):
    """Where a value came from."""

    kind: str
    """default, file, env file, environment, seat or flag."""
    name: str = ""
    """That of the variable or the seat."""


@dataclass(frozen=True)
class Config:
    sections: Mapping[type[Settings], Settings]
    providers: Mapping[str, ProviderSettings]
    seats: Mapping[str, SeatSettings]
    sources: Mapping[tuple[str, str], Source]
    """By section and key, for each value that is not a default."""

    def __getitem__(self, section: type[_Section]) -> _Section:
        return cast(_Section, self.sections[section])

    @property
    def agent(self) -> AgentSettings:
        return self[AgentSettings]

    @property
    def model_is_overridden(self) -> bool:
        """A flag, a seat or a variable chose the provider or the model."""
        sources = (self.sources.get(("agent", key)) for key in ("provider", "model"))
        return any(source and source.kind != "file" for source in sources)

    @property
    def seat(self) -> SessionSettings:
        """The rights and budgets in force, and the model if one was chosen for this command."""
        policy = self[PolicySettings]
        kept = SessionSettings.model_fields.keys() & self.agent.model_fields_set
        if not self.model_is_overridden:
            kept -= {"provider", "model"}
        return SessionSettings(
            policy=policy.mode,
            disabled=self[ToolsSettings].disabled,
            **{name: getattr(policy, name) for name in _RULES},
            **{name: getattr(self.agent, name) for name in kept},
        )

    @property
    def unattended_seat(self) -> SessionSettings:
        """For work that nobody watches: sandboxed, unless a flag or a named seat says otherwise."""
        seat = self.seat
        source = self.sources.get(("policy", "mode"), Source("default"))
        if source.kind in ("flag", "seat") or seat.policy == "lockdown":
            return seat
        return seat.model_copy(update={"policy": "scoped"})

    @property
    def channels(self) -> dict[str, ChannelSettings]:
        """Those whose section sets anything."""
        used = {section.removeprefix("channels.") for section, _ in self.sources}
        return {name: self[kind.settings] for name, kind in CHANNELS.items() if name in used}

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(filter(None, (getattr(each, "secret", "") for each in self.channels.values())))

    @property
    def key_variables(self) -> set[str]:
        """Those of every vendor, those that the user's own providers send, and our own."""
        own = self.providers.values()
        headers = " ".join(text for each in own for text in (each.headers or {}).values())
        keys = {each.api_key_env for each in own if each.api_key_env} | {"GENERALIST_JOBS_URL"}
        keys.update(vendor.key_variable for vendor in VENDORS.values())
        keys.update(key for name in self.channels for key in CHANNELS[name].keys)
        return keys | set(filter(is_secret_name, re.findall(r"\$\{(\w+)\}", headers)))


def load_config(
    profile: Profile,
    environment: Environment,
    options: Options,
    warn: Callable[[str], None],
    seat: SessionSettings | None = None,
) -> Config:
    written = read_config_file(profile.config_file, warn)
    layers = [
        (Source("file"), written),
        *_from_variables(environment.file, "env file", f"{profile.env_file}: "),
        *_from_variables(environment.process, "environment", ""),
        (Source("seat", options.seat or ""), _from_seat(written, options.seat, profile)),
        (Source("flag"), _from_flags(options)),
    ]
    if seat:
        layers.append((Source("seat"), _from_given_seat(seat, _settle(layers, profile).seat)))
    config = _settle(layers, profile)
    for (section, key), source in config.sources.items():
        is_hidden = source.kind == "environment" and key in written.get(section, {})
        if is_hidden and written[section][key] != getattr(config[SECTIONS[section]], key):
            warn(f"{source.name} is set, and outranks [{section}] {key} in config.toml.")
    return config


def config_problems(text: str, profile: Profile) -> list[str]:
    """All that would stop a start, if `config.toml` said this."""
    errors: list[ConfigError] = []
    try:
        written = parse_config(text, profile.config_file, lambda warning: None, errors.append)
        for section, values in written.items():
            if section.partition(".")[0] in ("policy", "seats"):
                Rules(values.get("allow", ()), values.get("deny", ()))
        _settle([(Source("file"), written)], profile)
    except ConfigError as error:
        errors.append(error)
    return list(map(str, errors))


def _settle(layers: Iterable[tuple[Source, Layer]], profile: Profile) -> Config:
    merged: Layer = {section: {} for section in SECTIONS}
    sources: dict[tuple[str, str], Source] = {}
    for source, layer in layers:
        sources |= dict.fromkeys(_overlay(merged, layer), source)
    config = Config(
        {model: model.model_construct(**merged[name]) for name, model in SECTIONS.items()},
        _named(merged, "providers.", ProviderSettings),
        _named(merged, "seats.", SeatSettings),
        {(name, key): sources[name, key] for name, values in merged.items() for key in values},
    )
    if config.agent.tool_format == "fenced" and not config.agent.code_mode:
        raise ConfigError(
            "The fenced tool format runs Python, so it needs code mode. "
            f"Remove `code_mode = false` from {profile.config_file}, or use --tool-format native."
        )
    return config


def _named(merged: Layer, prefix: str, model: type[_Section]) -> dict[str, _Section]:
    return {
        name.removeprefix(prefix): model.model_construct(**values)
        for name, values in merged.items()
        if name.startswith(prefix)
    }


def _overlay(merged: Layer, layer: Layer) -> list[tuple[str, str]]:
    """Returns the section and the key of each value that the layer gave."""
    names: list[tuple[str, str]] = []
    before = merged["agent"].get("provider")
    after = layer.get("agent", {}).get("provider")
    if before and after and before.lower() != after.lower():
        merged["agent"].pop("model", None)  # it was chosen for the other provider
    for section, values in layer.items():
        given = {key: value for key, value in values.items() if value not in (None, "")}
        merged.setdefault(section, {}).update(given)
        names += ((section, key) for key in given)
    return names


def _from_seat(written: Layer, name: str | None, profile: Profile) -> Layer:
    """A seat's rules join those of `[policy]`, so it cannot lift a denial."""
    if name is None:
        return {}
    if (values := written.get(f"seats.{name.strip().lower()}")) is None:
        seats = [section.partition(".")[2] for section in written if section.startswith("seats.")]
        remedy = f"The seats are {', '.join(seats)}" if seats else "Define it as [seats.NAME]"
        raise ConfigError(f"{profile.config_file} has no seat {name[:60]!r}. {remedy}.")
    general = written.get("policy", {})
    rules = {key: (*general.get(key, ()), *values[key]) for key in _RULES if key in values}
    agent = {key: value for key, value in values.items() if key in AgentSettings.model_fields}
    return {"agent": agent, "policy": {"mode": values.get("policy"), **rules}}


def _from_given_seat(seat: SessionSettings, own: SessionSettings) -> Layer:
    """It cannot lift a denial either, and gains nothing from this profile's allow rules."""
    deny, hide, disabled = (
        tuple(dict.fromkeys((*getattr(own, name), *getattr(seat, name))))
        for name in ("deny", "hide", "disabled")
    )
    return {
        "agent": seat.model_dump(include=set(AgentSettings.model_fields)),
        "policy": {"mode": seat.policy, "allow": seat.allow, "deny": deny, "hide": hide},
        "tools": {"disabled": disabled},
    }


def _from_flags(options: Options) -> Layer:
    choice: Mapping[str, str | None] = {"provider": options.provider, "model": options.model}
    if options.local is not None:
        choice = {"provider": "local", "model": options.local or options.model}
    elif options.embedded:
        if options.gemini or (options.provider or "embedded").lower() != "embedded":
            raise UsageError("--embedded chooses the provider. Leave out --provider and --gemini.")
        choice = {"provider": "embedded", "model": options.model}
    elif options.gemini:
        if options.provider or options.model:
            raise UsageError("--gemini chooses the provider and the model. Give it or them.")
        choice = _GEMINI
    return {
        "agent": {
            **choice,
            "max_tokens": options.max_tokens,
            "effort": options.effort,
            "max_iterations": options.max_turns,
            "max_turn_cost": options.max_cost,
            "tool_format": options.tool_format,
        },
        "policy": {"mode": options.policy},
    }


def _from_variables(
    variables: Mapping[str, str], kind: str, where: str
) -> Iterator[tuple[Source, Layer]]:
    for name, (section, key) in _VARIABLES.items():
        if name in variables:
            value = checked(section, key, variables[name], f"{where}{name}")
            yield Source(kind, name), {section: {key: value}}
