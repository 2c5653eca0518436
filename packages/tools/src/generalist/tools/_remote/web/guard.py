"""Keeps the model's requests off this machine and its private networks."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from pydantic import Field, field_validator

from generalist.core import ToolError
from generalist.core._internal import Settings

Address = IPv4Address | IPv6Address
Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_SPECIAL = (  # `is_global` passes these, in some versions of Python or in all
    IPv4Network("168.63.129.16/32"),  # Azure's channel to its host
    IPv4Network("192.0.0.0/24"),
    IPv4Network("192.88.99.0/24"),
    IPv6Network("2001::/23"),  # with Teredo
    IPv6Network("2002::/16"),  # 6to4
    IPv6Network("3fff::/20"),
)
_HOST_PATTERN = r"(\*\.)?[\w-]+(\.[\w-]+)*\.?(:\d+|/\d+)?|\[[\w:.%]+\](:\d+)?|[\da-fA-F:.]+(/\d+)?"


class FetchSettings(Settings):
    """`[tools.http_fetch]`"""

    allow_hosts: list[str] = Field(
        default=[],
        description='Private hosts that the web tools and the browser may reach: "localhost", '
        '"localhost:3000", "*.corp.example", "10.0.0.0/8".',
    )

    @field_validator("allow_hosts")
    @classmethod
    def _are_hosts(cls, hosts: list[str]) -> list[str]:
        for text in hosts:
            if not re.fullmatch(_HOST_PATTERN, text.strip()):
                raise ValueError(
                    f'{text!r} is not a host. Write it like "localhost:3000", "*.corp.example" '
                    'or "10.0.0.0/8", with no scheme or path'
                )
        return hosts


class UnknownHost(ToolError):
    """DNS has no address for the name."""


async def resolve(host: str, port: int) -> list[str]:
    """The system's addresses for a name."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


class AddressGuard:
    """Decides where the web tools and the browser may connect.

    It passes public addresses, and the hosts and networks in `allow_hosts`. Everything else is
    refused, so a page cannot steer the model to a service on this machine or its network.
    """

    def __init__(self, allow_hosts: Iterable[str] = (), resolver: Resolver = resolve) -> None:
        self._allowances = [_Allowance.parse(text) for text in allow_hosts]
        self._resolver = resolver

    async def check(self, host: str, port: int) -> list[str]:
        """The host's addresses, or `ToolError` if any of them is refused.

        Connect to these and not to the name, which may resolve differently a second time.
        """
        name = _plain_name(host)
        is_named = self.allows_by_name(host, port)
        if not is_named and f".{name}".endswith(".localhost"):
            raise _refusal(name, port, "this machine")
        addresses = await self._addresses(name, port)
        allowances = self._allowances_for(port)
        for address in addresses:
            is_allowed = is_named or any(each.holds(address) for each in allowances)
            if not (is_allowed or _is_public(address)):
                raise _refusal(name, port, str(address))
        return list(dict.fromkeys(map(str, addresses)))

    def allows_by_name(self, host: str, port: int) -> bool:
        """Whether the user let this host through by name, wherever it may lead."""
        name = _plain_name(host)
        return any(each.allows_by_name(name) for each in self._allowances_for(port))

    def _allowances_for(self, port: int) -> list["_Allowance"]:
        return [each for each in self._allowances if each.port in (None, port)]

    async def _addresses(self, name: str, port: int) -> list[Address]:
        literal = _literal(name)
        if literal is not None:
            return [literal]
        try:
            found = await self._resolver(name, port)
        except OSError:
            found = []
        if not found:
            raise UnknownHost(f"No address was found for {name}. Check its spelling.")
        return [ip_address(address) for address in found]


@dataclass(frozen=True, slots=True)
class _Allowance:
    """One item of `allow_hosts`: a name, a wildcard, an address or a network, and maybe a port."""

    name: str
    network: IPv4Network | IPv6Network | None
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "_Allowance":
        text = text.strip()
        host, _, port = text.rpartition(":")
        is_bare_ipv6 = ":" in host and not host.endswith("]")
        if not host or not port.isdecimal() or is_bare_ipv6:
            host = text
            port = ""
        name = _plain_name(host)
        try:
            network = ip_network(name, strict=False)
        except ValueError:
            network = None
        return cls(name, network, int(port) if port else None)

    def allows_by_name(self, name: str) -> bool:
        if self.name.startswith("*."):
            return name.endswith(self.name[1:]) and _literal(name) is None
        return name == self.name

    def holds(self, address: Address) -> bool:
        return self.network is not None and address in self.network


def _plain_name(host: str) -> str:
    """The host in lower-case ASCII, so that full-width digits and dots cannot disguise it."""
    try:
        name = host.rstrip(".").encode("idna").decode()
    except UnicodeError:
        name = ""
    if not name or not name.isprintable() or " " in name:
        raise ToolError(f"{host[:100]!r} is not a host name or an address.")
    return name.lower().removeprefix("[").removesuffix("]").rstrip(".")


def _literal(name: str) -> Address | None:
    """The address that a name spells, if it is one.

    `inet_aton` also reads the decimal, octal, hexadecimal and short forms, as resolvers do.
    """
    try:
        return IPv6Address(name) if ":" in name else IPv4Address(socket.inet_aton(name))
    except (OSError, ValueError):
        return None


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped is not None or address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.scope_id or address not in _GLOBAL_UNICAST:
            return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


def _refusal(name: str, port: int, found: str) -> ToolError:
    authority = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
    subject = name if found == name else f"{name} ({found})"
    return ToolError(
        f"Refused: {subject} is not a public address. The user can let it through by adding "
        f'"{authority}" to [tools.http_fetch] allow_hosts in config.toml.'
    )
