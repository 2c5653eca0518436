"""Where a connection wants to go, and the list of hosts in `[policy] hosts`."""

import re
from collections.abc import Iterable
from ipaddress import IPv6Address

from generalist.core import ConfigError, ToolError
from generalist.core._internal import REGISTRIES, lazy_regex, record
from generalist.host.addresses import Address, authority, literal_address, plain_name

WEB_PORTS = (80, 443)

_NAME = lazy_regex(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_ENTRY = lazy_regex(r"(?P<star>\*\.)?(?P<host>\[[^\]]+\]|[^:\[\]]+)(:(?P<port>[0-9]{1,5}))?")
_LONGEST_NAME = 253
_FORMS = (
    'Write it like "pypi.org", "*.example.com", "example.com:8443", "127.0.0.1:5432", '
    f'"[::1]:5432" or "{REGISTRIES}", with no scheme or path'
)


class HostRefused(ToolError):
    """The sandbox does not let a connection through. The text says which, and why."""


@record
class Destination:
    """A host and a port, in the one spelling that is compared, shown and looked up."""

    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Destination":
        """Raises `HostRefused` if there can be no such host or port."""
        name = _canonical(host)
        if not name or not 0 < port < 65536:
            raise HostRefused("The sandbox refused a connection whose host or port is malformed.")
        return cls(name, port)

    def __str__(self) -> str:
        return authority(self.host, self.port)

    @property
    def address(self) -> Address | None:
        """The host, if it is an address and not a name."""
        return literal_address(self.host)

    @property
    def loopback_addresses(self) -> tuple[str, ...]:
        """What the host stands for, if it plainly means loopback."""
        return _loopback_addresses(self.host)

    @property
    def subject(self) -> str:
        """What an answer about it covers: the host's two web ports, or else this port alone."""
        return str(self).rpartition(":")[0] if self.port in WEB_PORTS else str(self)


@record
class _Entry:
    host: str
    port: int | None
    is_wildcard: bool

    def covers(self, destination: Destination) -> bool:
        if self.port not in (None, destination.port):
            return False
        if self.is_wildcard:
            return destination.address is None and destination.host.endswith(f".{self.host}")
        return destination.host == self.host


class HostList:
    """The hosts that need no question. A bad entry raises `ConfigError`."""

    def __init__(self, entries: Iterable[str]) -> None:
        texts = [text.strip() for text in entries]
        self.has_registries = any(text.lower() == REGISTRIES for text in texts)
        self._entries = [_parse(text) for text in texts if text.lower() != REGISTRIES]

    def covers(self, destination: Destination) -> bool:
        return any(entry.covers(destination) for entry in self._entries)

    def on_loopback(self) -> list[Destination]:
        """The listed ports of the user's own loopback."""
        return [
            Destination(entry.host, entry.port)
            for entry in self._entries
            if entry.port and _loopback_addresses(entry.host)
        ]


def _parse(text: str) -> _Entry:
    found = _ENTRY.fullmatch(text)
    host = _canonical(found["host"]) if found else ""
    if not (found and host):
        raise _bad_entry(text, _FORMS)
    port = int(found["port"]) if found["port"] else None
    address = literal_address(host)
    if port is not None and not 0 < port < 65536:
        raise _bad_entry(text, "A port is a number from 1 to 65535")
    if found["star"] and (address or host == "localhost"):
        raise _bad_entry(text, "Only a domain can follow *.")
    # A port that is given alone, such as "5432", would be read as an address.
    if address and ":" not in found["host"] and found["host"] != host:
        raise _bad_entry(text, 'Write an address as four plain numbers, like "127.0.0.1:5432"')
    if (address and address.is_unspecified) or host.endswith(".localhost"):
        raise _bad_entry(text, 'Write a port of this machine like "127.0.0.1:5432"')
    if _loopback_addresses(host) and port is None:
        raise _bad_entry(text, f'Loopback is opened one port at a time, like "{text}:5432"')
    return _Entry(host, port, bool(found["star"]))


def _bad_entry(text: str, remedy: str) -> ConfigError:
    return ConfigError(f"[policy] hosts cannot hold {text[:100]!r}. {remedy.rstrip('.')}.")


def _canonical(host: str) -> str:
    """The one spelling of a name or an address, or an empty text if it is neither."""
    try:
        name = plain_name(host)
    except ToolError:
        return ""
    address = literal_address(name)
    if isinstance(address, IPv6Address):
        return "" if address.scope_id else str(address.ipv4_mapped or address)
    if address:
        return str(address)
    # No domain ends in a number, and another resolver might read such a name as an address.
    ends_in_number = re.fullmatch(r"[0-9]+|0x[0-9a-f]*", name.rpartition(".")[2])
    is_name = _NAME.fullmatch(name) and len(name) <= _LONGEST_NAME and not ends_in_number
    return name if is_name else ""


def _loopback_addresses(host: str) -> tuple[str, ...]:
    if host == "localhost":
        return ("127.0.0.1", "::1")
    address = literal_address(host)
    return (host,) if address and address.is_loopback else ()
