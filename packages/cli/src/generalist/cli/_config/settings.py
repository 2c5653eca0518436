"""The settings in force.

Flags outrank the environment, `.generalist.env`, a trusted project and `config.toml`, in turn.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from generalist.cli._config.file import (
    SECTIONS,
    Layer,
    SeatSettings,
    checked,
    parse_config,
    read_config_file,
)
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.profile import Environment, Profile
from generalist.core import ConfigError, Rules
from generalist.core._internal import (
    POLICIES,
    AgentSettings,
    PolicySettings,
    Settings,
    ToolsSettings,
    is_secret_name,
    record,
)
from generalist.gateway import CHANNELS, SessionSettings
from generalist.gateway._internal import ChannelSettings
from generalist.host.sandbox.network.hosts import HostList
from generalist.providers import ProviderSettings
from generalist.providers._internal import VENDORS

if TYPE_CHECKING:  # A terminal reads the settings, and leaves the project to its session.
    from generalist.cli._config.project.state import Project

Warn = Callable[[str], None]

_GEMINI = {"provider": "openrouter", "model": "google/gemini-3.7-flash"}
_Section = TypeVar("_Section", bound=Settings)
_RULES = ("allow", "deny", "hide", "folders", "hosts")
_LIMITS = {"max_iterations", "max_turn_seconds", "max_turn_tokens", "max_turn_cost"}
_VARIABLES = {
    "GENERALIST_PROVIDER": ("agent", "provider"),
    "GENERALIST_MODEL": ("agent", "model"),
    "GENERALIST_POLICY": ("policy", "mode"),
    "GENERALIST_JOBS_URL": ("jobs", "url"),
}


class SettingOrigin(NamedTuple):
    """Where the value of a setting came from."""

    kind: str
    """default, file, project, env file, environment, seat or flag."""
    name: str = ""
    """That of the variable, the seat or the project's file."""


@record
class Config:
    """Every setting in force. `config[SomeSettings]` gives the section of that class.

    `load_config` makes it by laying one origin over another. It never changes afterwards.
    """

    sections: Mapping[type[Settings], Settings]
    providers: Mapping[str, ProviderSettings]
    seats: Mapping[str, SeatSettings]
    origins: Mapping[tuple[str, str], SettingOrigin]
    """By section and key, for each value that is not a default."""
    project: "Project | None" = None
    without_project: "Config | None" = None

    def with_project(
        self, project: "Project", restrictions: Mapping[str, Mapping[str, str]] | None = None
    ) -> "Config":
        """These settings with a project's, in place of any earlier reading of it.

        Its lists join the user's. A single value outranks `config.toml`, and nothing else.
        `restrictions` stand in for those that the project has now.
        """
        own = self.without_project or self
        given = {
            name: dict(values) for name, values in (restrictions or project.restrictions()).items()
        }
        for grant in project.trusted():
            if grant.kind not in ("hook", "server"):
                given.setdefault(grant.kind, {})[grant.value] = grant.file
        sections = dict(own.sections)
        origins = dict(own.origins)
        for name, values in given.items():
            if not values:
                continue
            section, _, key = name.partition(".")
            settings = sections[SECTIONS[section]]
            earlier = getattr(settings, key)
            earlier_kind = own.origin(section, key).kind
            files = ", ".join(dict.fromkeys(values.values()))
            if isinstance(earlier, tuple):
                # The first check that matches a file is used, so the project's come first.
                value: object = _joined(values, earlier)
                files += f", with those from the {earlier_kind}" if earlier else ""
            elif earlier_kind in ("default", "file"):
                value = list(values)[-1]
            else:
                continue
            sections[SECTIONS[section]] = settings.changed(**{key: value})
            origins[section, key] = SettingOrigin("project", files)
        return replace(
            own, sections=sections, origins=origins, project=project, without_project=own
        )

    def __getitem__(self, section: type[_Section]) -> _Section:
        return cast(_Section, self.sections[section])

    @property
    def agent(self) -> AgentSettings:
        return self[AgentSettings]

    def origin(self, section: str, key: str) -> SettingOrigin:
        return self.origins.get((section, key), SettingOrigin("default"))

    @property
    def model_is_overridden(self) -> bool:
        """A flag, a seat or a variable chose the provider or the model."""
        kinds = {self.origin("agent", key).kind for key in ("provider", "model")}
        return not kinds <= {"default", "file"}

    @property
    def session_settings(self) -> SessionSettings:
        """The rights and budgets in force, and the model if one was chosen for this command.

        What a project loosens is left out, so that it ends with the trust. A job finds the
        project's allow rules and hosts when it runs.
        """
        own = self.without_project or self
        rights = {"allow": own[PolicySettings].allow, "hosts": own[PolicySettings].hosts}
        policy = self[PolicySettings].changed(**rights)
        if own[PolicySettings].mode == "lockdown":
            policy = policy.changed(mode="lockdown")
        kept = SessionSettings.declared.keys() & own.agent.given
        if not self.model_is_overridden:
            kept -= {"provider", "model"}
        choices = {name: getattr(own.agent, name) for name in kept}
        for name in kept & _LIMITS:
            choices[name] = min(choices[name], getattr(self.agent, name))
        return SessionSettings.unchecked(
            policy=policy.mode,
            disabled=self[ToolsSettings].disabled,
            **{name: getattr(policy, name) for name in _RULES},
            **choices,
        )

    @property
    def unattended_settings(self) -> SessionSettings:
        """For work that nobody watches: sandboxed, unless a flag or a seat says otherwise."""
        settings = self.session_settings
        is_explicit = self.origin("policy", "mode").kind in ("flag", "seat")
        if is_explicit or POLICIES[settings.policy].is_sandboxed:
            return settings
        return settings.changed(policy="scoped")

    def folders_named_by(self, options: Options) -> tuple[str, ...]:
        """Those of this command's seat and flags, without those of `[policy] folders`."""
        of_seat = self.seats[options.seat.strip().lower()].folders if options.seat else ()
        return (*of_seat, *options.folders)

    @property
    def channels(self) -> dict[str, ChannelSettings]:
        """Those whose section sets anything."""
        used = {section.removeprefix("channels.") for section, _ in self.origins}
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


def ignore_warning(warning: str) -> None:
    """For reading the settings a second time, when the user has already been warned."""


def load_config(
    profile: Profile,
    environment: Environment,
    options: Options,
    warn: Warn,
    given: SessionSettings | None = None,
) -> Config:
    """Raises `ConfigError`. The settings that are `given`, as a job's are, outrank even flags."""
    written = read_config_file(profile.config_file, warn)
    layers = [
        (SettingOrigin("file"), written),
        *_from_variables(environment.file, "env file", f"{profile.env_file}: "),
        *_from_variables(environment.process, "environment", ""),
        (SettingOrigin("seat", options.seat or ""), _from_seat(written, options.seat, profile)),
        (SettingOrigin("flag"), _from_flags(options)),
    ]
    if options.folders:
        configured = _merge(layers, profile)[PolicySettings].folders
        folders = _joined(configured, options.folders)
        layers.append((SettingOrigin("flag"), {"policy": {"folders": folders}}))
    if options.allow:
        Rules(options.allow)  # A job would otherwise find a bad rule only when it runs.
        allow = _joined(_merge(layers, profile)[PolicySettings].allow, options.allow)
        layers.append((SettingOrigin("flag"), {"policy": {"allow": allow}}))
    if given:
        own = _merge(layers, profile).session_settings
        layers.append((SettingOrigin("seat"), _from_given(given, own)))
    config = _merge(layers, profile)
    for (section, key), origin in config.origins.items():
        is_hidden = origin.kind == "environment" and key in written.get(section, {})
        if is_hidden and written[section][key] != getattr(config[SECTIONS[section]], key):
            warn(f"{origin.name} is set, and outranks [{section}] {key} in config.toml.")
    return config


def config_problems(text: str, profile: Profile) -> list[str]:
    """All that would stop a start, if `config.toml` said this."""
    errors: list[ConfigError] = []
    try:
        written = parse_config(text, profile.config_file, ignore_warning, errors.append)
        for section, values in written.items():
            if section.partition(".")[0] in ("policy", "seats"):
                Rules(values.get("allow", ()), values.get("deny", ()))
                HostList(values.get("hosts", ()))
        _merge([(SettingOrigin("file"), written)], profile)
    except ConfigError as error:
        errors.append(error)
    return list(map(str, errors))


def _merge(layers: Iterable[tuple[SettingOrigin, Layer]], profile: Profile) -> Config:
    merged: Layer = {section: {} for section in SECTIONS}
    origins: dict[tuple[str, str], SettingOrigin] = {}
    for origin, layer in layers:
        origins |= dict.fromkeys(_overlay(merged, layer), origin)
    config = Config(
        {model: model.unchecked(**merged[name]) for name, model in SECTIONS.items()},
        _named(merged, "providers.", ProviderSettings),
        _named(merged, "seats.", SeatSettings),
        {(name, key): origins[name, key] for name, values in merged.items() for key in values},
    )
    if config.agent.tool_format == "fenced" and not config.agent.code_mode:
        raise ConfigError(
            "The fenced tool format runs Python, so it needs code mode. "
            f"Remove `code_mode = false` from {profile.config_file}, or use --tool-format native."
        )
    return config


def _named(merged: Layer, prefix: str, model: type[_Section]) -> dict[str, _Section]:
    return {
        name.removeprefix(prefix): model.unchecked(**values)
        for name, values in merged.items()
        if name.startswith(prefix)
    }


def _overlay(merged: Layer, layer: Layer) -> list[tuple[str, str]]:
    """Returns the section and the key of each value that the layer gave."""
    names: list[tuple[str, str]] = []
    before = merged["agent"].get("provider")
    after = layer.get("agent", {}).get("provider")
    if before and after and before.lower() != after.lower():
        merged["agent"].pop("model", None)  # It was chosen for the other provider.
    for section, values in layer.items():
        given = {key: value for key, value in values.items() if value not in (None, "")}
        merged.setdefault(section, {}).update(given)
        names += ((section, key) for key in given)
    return names


def _from_seat(written: Layer, name: str | None, profile: Profile) -> Layer:
    """A seat's rules join those of `[policy]`, so it cannot lift a denial."""
    if name is None:
        return {}
    values = written.get(f"seats.{name.strip().lower()}")
    if values is None:
        seats = [section.partition(".")[2] for section in written if section.startswith("seats.")]
        remedy = f"The seats are {', '.join(seats)}" if seats else "Define it as [seats.NAME]"
        raise ConfigError(f"{profile.config_file} has no seat {name[:60]!r}. {remedy}.")
    general = written.get("policy", {})
    rules = {key: (*general.get(key, ()), *values[key]) for key in _RULES if key in values}
    return {"agent": _for_agent(values), "policy": {"mode": values.get("policy"), **rules}}


def _from_given(given: SessionSettings, own: SessionSettings) -> Layer:
    """They cannot lift a denial of this profile's `own`, nor gain anything that it allows."""
    return {
        "agent": _for_agent(given.to_json()),
        "policy": {
            "mode": given.policy,
            "allow": given.allow,
            "folders": given.folders,
            "hosts": given.hosts,
            "deny": _joined(own.deny, given.deny),
            "hide": _joined(own.hide, given.hide),
        },
        "tools": {"disabled": _joined(own.disabled, given.disabled)},
    }


def _for_agent(values: Mapping[str, object]) -> dict[str, object]:
    """Those of a seat's or a job's values that belong in `[agent]`."""
    return {key: value for key, value in values.items() if key in AgentSettings.declared}


def _joined(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))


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
) -> Iterator[tuple[SettingOrigin, Layer]]:
    for name, (section, key) in _VARIABLES.items():
        if name in variables:
            value = checked(section, key, variables[name], f"{where}{name}")
            yield SettingOrigin(kind, name), {section: {key: value}}
