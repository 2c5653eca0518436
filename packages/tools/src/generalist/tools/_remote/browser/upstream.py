"""Connecting to a checked address, directly or through the user's own proxy."""

import asyncio
import base64
import socket
import urllib.request
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from generalist.core import ToolError
from generalist.tools._remote.web.guard import AddressGuard, UnknownHost

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_CONNECTING = 10


async def connect(guard: AddressGuard, host: str, port: int) -> Streams:
    """Raises `ToolError` if the host is refused or does not answer."""
    proxy = await asyncio.to_thread(_proxy_for, host, port)
    try:
        addresses = await guard.check(host, port)
    except UnknownHost:
        if not (proxy and guard.names(host, port)):
            raise
        addresses = []
    if proxy and not any(ip_address(address).is_loopback for address in addresses):
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            tunnel = _tunnel(proxy, addresses[0] if addresses else host, port)
            return await asyncio.wait_for(tunnel, _CONNECTING)
        raise ToolError(
            f"The proxy made no tunnel to {host}, port {port}. "
            "The user should check that HTTPS_PROXY and HTTP_PROXY name an http:// proxy."
        )
    for address in addresses:
        with suppress(OSError):
            opening = asyncio.open_connection(address, port, flags=socket.AI_NUMERICHOST)
            return await asyncio.wait_for(opening, _CONNECTING)
    raise ToolError(f"Nothing answered at {host}, port {port}.")


def _proxy_for(host: str, port: int) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get("http" if port == 80 else "https") or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _tunnel(proxy: str, host: str, port: int) -> Streams:
    url = urlsplit(proxy)
    if url.scheme != "http":
        raise ValueError(url.scheme)
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    lines = [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
    with ExitStack() as on_failure:
        on_failure.callback(writer.close)
        writer.write("\r\n".join([*lines, "", ""]).encode())
        if not (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2].startswith(b"2"):
            raise ConnectionError
        on_failure.pop_all()
    return reader, writer
