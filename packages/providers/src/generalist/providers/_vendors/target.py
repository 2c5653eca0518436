"""A vendor's record, its table in the configuration and the environment, made into one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from generalist.core import ConfigError, MissingKey
from generalist.core._internal import one_line
from generalist.providers._http.address import WHERE_KEYS_GO, Address, checked_key
from generalist.providers._http.headers import checked_headers
from generalist.providers._local import ollama_url
from generalist.providers._vendors.records import COMPATIBLE, VENDORS, Vendor
from generalist.providers._vendors.settings import ProviderSettings

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_HOSTED_SILENCE = 300.0
# Loading a model and reading a long prompt are silent, and slow on a laptop.
_LOCAL_SILENCE = 1200.0


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    vendor: Vendor
    settings: ProviderSettings
    address: Address
    key: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def key_source(self) -> str:
        unnamed = f"a variable, named by api_key_env in [providers.{self.name}],"
        return self.vendor.key_variable or unnamed

    @property
    def silence(self) -> float:
        usual = _LOCAL_SILENCE if self.vendor.is_local else _HOSTED_SILENCE
        return self.settings.silence_timeout or usual

    @property
    def stream_silence(self) -> float | None:
        """`None` leaves it to the wire, which waits longer for a server that sends keep-alives."""
        return self.silence if self.vendor.is_local else self.settings.silence_timeout

    @property
    def models(self) -> tuple[str, ...]:
        """Those worth suggesting, with the default first."""
        chosen = (self.settings.model or "").strip()
        return tuple(dict.fromkeys(filter(None, [chosen, *self.vendor.models])))


def resolve(name: str, settings: ProviderSettings, environment: Mapping[str, str]) -> Target:
    """Raises `ConfigError`. The environment must hold no blank value."""
    url, source = _base_url(name, settings, environment)
    address = Address.parse(url, source)
    vendor = _record(name, settings, address)
    if settings.api_key_env is not None:
        vendor = replace(vendor, key_variable=_key_variable(name, settings), needs_key=True)
    elif name == "local" and source == "OPENAI_BASE_URL":
        # Otherwise a key that is meant for OpenAI would go to whatever listens on the port.
        vendor = replace(vendor, key_variable="OPENAI_API_KEY")
    key = checked_key(environment.get(vendor.key_variable), vendor.key_variable)
    if vendor.needs_key and not key:
        raise MissingKey(
            f"The provider {name} needs a key. Set {vendor.key_variable} {WHERE_KEYS_GO}."
        )
    return Target(name, vendor, settings, address, key, _headers(name, settings, environment))


def _base_url(
    name: str, settings: ProviderSettings, environment: Mapping[str, str]
) -> tuple[str, str]:
    """The URL, and what to call it in an error."""
    variables = [f"{re.sub('[^A-Z0-9]', '_', name.upper())}_BASE_URL"]
    if name == "local":
        variables.append("OPENAI_BASE_URL")
    for variable in variables:
        if variable in environment:
            return environment[variable], variable
    if settings.base_url is not None:
        return settings.base_url, f"base_url in [providers.{name}]"
    if name == "ollama" and "OLLAMA_HOST" in environment:
        return ollama_url(environment["OLLAMA_HOST"]), "OLLAMA_HOST"
    if name not in VENDORS:
        raise ConfigError(f"[providers.{name}] has no base_url. Add the address of its API.")
    return VENDORS[name].base_url, "The base URL"


def _record(name: str, settings: ProviderSettings, address: Address) -> Vendor:
    if name not in VENDORS:
        vendor = Vendor(name, "", "", needs_key=False, lookup="probe")
    elif name == "openai" and not address.is_at("api.openai.com"):
        vendor = COMPATIBLE
    else:
        vendor = VENDORS[name]
    is_local = vendor.is_local or (vendor.lookup == "probe" and address.is_nearby)
    return replace(vendor, format=settings.format or vendor.format, is_local=is_local)


def _key_variable(name: str, settings: ProviderSettings) -> str:
    variable = (settings.api_key_env or "").strip()
    # Some keys are valid names, but they are long and of mixed case. None must reach an error.
    if not re.fullmatch(_VARIABLE, variable) or (len(variable) > 24 and not variable.isupper()):
        raise ConfigError(
            f"api_key_env in [providers.{name}] must be the name of a variable, such as "
            f"MY_API_KEY. The key itself goes {WHERE_KEYS_GO}."
        )
    return variable


def _headers(
    name: str, settings: ProviderSettings, environment: Mapping[str, str]
) -> dict[str, str]:
    def value_of(reference: re.Match[str]) -> str:
        if reference[1] not in environment:
            raise MissingKey(
                f"A header in [providers.{name}] uses {one_line(reference[0], 80)}, which is not "
                f"set. Set it {WHERE_KEYS_GO}."
            )
        return environment[reference[1]]

    headers = {
        header: re.sub(rf"\$\{{({_VARIABLE})\}}", value_of, value)
        for header, value in (settings.headers or {}).items()
    }
    return checked_headers(headers, f" in [providers.{name}]")
