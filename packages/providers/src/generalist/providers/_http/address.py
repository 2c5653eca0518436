"""Checking a base URL, a key and the user's headers before they are sent."""

import ipaddress
import re
from collections.abc import Mapping
from typing import Self
from urllib.parse import SplitResult, urlsplit

from generalist.core import ConfigError
from generalist.core._internal import lazy_regex, record
from generalist.host import net

WHERE_KEYS_GO = "in the environment or in .generalist.env"
_HEADER_NAME = lazy_regex(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADERS_SET_BY_HTTP = {"host", "content-length", "transfer-encoding", "connection", "upgrade"}
_PUBLIC_HEADERS = {
    "content-type",
    "user-agent",
    "accept",
    "anthropic-version",
    "anthropic-beta",
    "anthropic-workspace-id",
}


@record
class Address:
    """A base URL. As text it leaves out its query, which may hold a secret."""

    parts: SplitResult

    @classmethod
    def parse(cls, url: str, source: str = "The base URL") -> Self:
        try:
            parts = urlsplit(url.strip())
            (parts.hostname or "").encode("idna")
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not url.strip().isprintable() or " " in url.strip():
            raise ConfigError(
                f"{source} is not a valid http or https URL. "
                "Write it like http://localhost:11434/v1."
            )
        if "@" in parts.netloc:
            raise ConfigError(
                f"{source} holds a user name or password. Remove it: keys go {WHERE_KEYS_GO}."
            )
        return cls(parts._replace(path=parts.path.rstrip("/"), fragment=""))

    def __str__(self) -> str:
        return self.parts._replace(query="").geturl()

    @property
    def host(self) -> str:
        return (self.parts.hostname or "").rstrip(".")

    @property
    def is_loopback(self) -> bool:
        return net.is_loopback(self.host)

    @property
    def is_nearby(self) -> bool:
        """Whether the host is this machine or on a private network, to judge by its name."""
        try:
            return not ipaddress.ip_address(self.host).is_global
        except ValueError:
            endings = (".localhost", ".local", ".lan", ".internal", ".home.arpa")
            return "." not in self.host or self.host.endswith(endings)

    def is_at(self, domain: str) -> bool:
        return f".{self.host}".endswith(f".{domain}")

    def without(self, ending: str) -> Self:
        return type(self)(self.parts._replace(path=self.parts.path.removesuffix(ending)))

    def ending_in(self, ending: str) -> Self:
        return type(self)(self.parts._replace(path=self.parts.path.removesuffix(ending) + ending))

    def url(self, route: str) -> str:
        path, _, query = route.partition("?")
        query = "&".join(filter(None, [self.parts.query, query]))
        return self.parts._replace(path=self.parts.path + path, query=query).geturl()


def checked_key(key: str | None, source: str) -> str:
    """The key without the white space around it, or nothing if there is none."""
    key = (key or "").strip()
    if re.search(r"[^\x20-\x7e]", key):
        raise ConfigError(
            f"{source[:1].upper()}{source[1:]} holds a line break or another character that "
            f"cannot go in an HTTP header. Copy the key again, and set it {WHERE_KEYS_GO}."
        )
    return key


def checked_headers(headers: Mapping[str, str], where: str = "") -> dict[str, str]:
    """The headers with names in lower case. Raises `ConfigError`, which never quotes a value."""
    checked = {}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError(
                f"A header{where} has a name that HTTP does not allow. "
                'Use letters, digits and hyphens, as in "X-Team" = "value".'
            )
        if name.lower() in _HEADERS_SET_BY_HTTP:
            raise ConfigError(f"The header {name}{where} is set by HTTP itself. Remove it.")
        if re.search(r"[^\x20-\x7e]", value.strip()):
            raise ConfigError(
                f"The header {name}{where} holds a line break or another character that cannot "
                "go in an HTTP header. Use printable ASCII."
            )
        checked[name.lower()] = value.strip()
    return checked


def secret_values(headers: Mapping[str, str]) -> tuple[str, ...]:
    """Each header value that may be secret, and each long part that a server might quote."""
    values = [value for name, value in headers.items() if name not in _PUBLIC_HEADERS]
    parts = [part for value in values for part in re.split(r"[\s=:;,\"]", value) if len(part) >= 8]
    return (*values, *parts)
