"""Which of the user's proxies reaches a host, by the variables as desktops write them."""

import os
import re
import sys
from dataclasses import field
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from urllib.parse import quote, unquote_to_bytes

from generalist.core._internal import record
from generalist.host.addresses import authority
from generalist.host.errors import NetworkError
from generalist.host.net import is_loopback

# GNOME and Clash write `socks://`. Names are always left to a SOCKS proxy to look up, because a
# network that needs a proxy often has no working DNS.
_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks": "socks5h",
    "socks5": "socks5h",
    "socks5h": "socks5h",
}
_PROXY_PORTS = {"http": 80, "https": 443, "socks5h": 1080}
_WEB_PORTS = {"http": 80, "https": 443}
# The login ends at the last `@`, so a password can have any character without being escaped.
_PROXY_URL = (
    r"(?:(?P<scheme>[a-z][a-z0-9]*)://)?(?:(?P<login>.*)@)?"
    r"(?P<host>[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*\.?|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[0-9]{0,5}))?/*"
)
_HOST_AND_PORT = r"(?P<host>\[.*\]|[^:]*):(?P<port>[0-9]{1,5})"
_SYSTEM_SETTINGS = "the system's network settings"


@record
class Proxy:
    """One of the user's proxies. As text it is named for an error message, without its login."""

    source: str
    """The variable that names it."""
    scheme: str
    """`http`, `https` or `socks5h`."""
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"the proxy {authority(self.host, self.port)} in {self.source}"

    @property
    def is_socks(self) -> bool:
        return self.scheme == "socks5h"

    @property
    def login(self) -> tuple[str, str] | None:
        return (self.user, self.password) if self.user or self.password else None

    @property
    def url(self) -> str:
        """In the one spelling that every library reads. It has the password, so never show it."""
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@"
        return f"{self.scheme}://{login if self.login else ''}{authority(self.host, self.port)}"

    def failure(self, host: str, problem: str) -> NetworkError:
        """The error for a proxy that did not connect us to the host."""
        return NetworkError(
            f"Cannot reach {host} through {self}: {problem}. "
            f"Check {self.source}, or add the host to NO_PROXY."
        )

    def login_failure(self) -> NetworkError:
        problem = "refused the login" if self.login else "wants a login"
        return NetworkError(
            f"The proxy {authority(self.host, self.port)} {problem}. Set {self.source} to "
            f"{self.scheme}://USER:PASSWORD@{authority(self.host, self.port)}."
        )


def proxy_for(scheme: str, host: str, port: int | None = None) -> Proxy | None:
    """The proxy that the user has set for this host. Loopback never has one.

    It can block on macOS, where it also asks the system's settings. Raises `NetworkError` if the
    proxy that would be used is not written as one.
    """
    port = port or _WEB_PORTS.get(scheme)
    if is_loopback(host) or _is_excluded(host, port):
        return None
    for name in (f"{scheme}_proxy", "all_proxy"):
        for spelling in (name, name.upper()):
            if text := _variable(spelling):
                return parse_proxy(text, spelling)
    if sys.platform == "darwin":
        return _system_proxy(scheme, host)
    return None


def parse_proxy(text: str, source: str) -> Proxy:
    """Raises `NetworkError`, which does not quote the text, since it may hold a password."""
    parts = re.fullmatch(_PROXY_URL, text, re.IGNORECASE | re.ASCII)
    scheme = _SCHEMES.get((parts["scheme"] or "http").lower()) if parts else None
    if not parts or not scheme or int(parts["port"] or 0) > 65535:
        raise NetworkError(
            f"The proxy in {source} is not an HTTP or SOCKS5 address. Write it as "
            "http://HOST:PORT or socks5://HOST:PORT, with any USER:PASSWORD@ before the host."
        )
    user, _, password = (parts["login"] or "").partition(":")
    return Proxy(
        source,
        scheme,
        parts["host"].lower().strip("[]"),
        int(parts["port"] or 0) or _PROXY_PORTS[scheme],
        _unescaped(user),
        _unescaped(password),
    )


def _variable(name: str) -> str:
    # Docker's and systemd's files of variables can leave the quotes in a value.
    return os.environ.get(name, "").strip().strip("\"'")


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode(errors="replace")


def _system_proxy(scheme: str, host: str) -> Proxy | None:
    import urllib.request  # It is slow to import, and a local model never needs it.

    proxies = urllib.request.getproxies()
    text = proxies.get(scheme, "").strip()
    if not text and "socks" in proxies:
        # Python reports the system's SOCKS proxy as an http:// URL.
        text = "socks5://" + proxies["socks"].rpartition("://")[2]
    if not text or urllib.request.proxy_bypass(host):
        return None
    return parse_proxy(text, _SYSTEM_SETTINGS)


def _is_excluded(host: str, port: int | None) -> bool:
    """Whether `NO_PROXY` or `no_proxy` lists the host. No name is looked up."""
    listed = f"{_variable('no_proxy')},{_variable('NO_PROXY')}".lower()
    host = host.lower().strip("[]").rstrip(".")
    return any(_matches(entry, host, port) for entry in re.findall(r"[^\s,;\"']+", listed))


def _matches(entry: str, host: str, port: int | None) -> bool:
    if entry == "<local>":  # Windows and Clash write this for the names that have no dot.
        return "." not in host and ":" not in host
    entry = entry.rpartition("://")[2].rstrip("/")
    if with_port := re.fullmatch(_HOST_AND_PORT, entry):
        if int(with_port["port"]) != port:
            return False
        entry = with_port["host"]
    entry = entry.replace("[", "").replace("]", "")
    try:
        address = ip_address(host)
    except ValueError:
        return _matches_name(entry, host)
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        return fnmatchcase(host, entry)  # It may be a pattern, such as `192.168.*`.


def _matches_name(entry: str, name: str) -> bool:
    if re.fullmatch(r"[0-9][0-9.*]*\.[0-9.*]*", entry):
        return False  # `10.*` is about addresses, and must not match `10.example.com`.
    domain = entry.removeprefix("*.").strip(".")
    return bool(domain) and (fnmatchcase(name, domain) or fnmatchcase(name, f"*.{domain}"))
