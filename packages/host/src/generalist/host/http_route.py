"""The way to one HTTP server, for a caller that speaks HTTP itself on asyncio's streams."""

import asyncio
import socket
import ssl
from contextlib import ExitStack
from urllib.parse import SplitResult

from generalist.host.addresses import literal_address
from generalist.host.certificates import http_tls_context, untrusted
from generalist.host.proxies import proxy_for
from generalist.host.tunnels import Streams, UserProxy, dial

CONNECT_SECONDS = 10
_LOGIN_NEEDED = 407


class HttpRoute:
    """Goes through the user's proxy if there is one for the server, and speaks TLS for `https`.

    Making one blocks while it loads certificates. It raises `NetworkError` if a proxy or a
    certificate is to blame for a failure, and otherwise `OSError`.
    """

    def __init__(self, url: SplitResult) -> None:
        is_secure = url.scheme == "https"
        self._host = _in_ascii(url.hostname or "")
        self._port = url.port or (443 if is_secure else 80)
        name = f"[{self._host}]" if ":" in self._host else self._host
        self._authority = f"{name}:{url.port}" if url.port else name
        self._proxy = proxy_for(url.scheme, self._host.rstrip("."), url.port)
        self._tls = http_tls_context() if is_secure else None
        if self._tls:
            self._tls.set_alpn_protocols(["http/1.1"])
        # An HTTP proxy is given plain requests to pass on, since many refuse a tunnel to port 80.
        self._forwarder = None
        if self._proxy and not (self._proxy.is_socks or is_secure):
            self._forwarder = UserProxy(self._proxy)

    def target(self, path_and_query: str) -> str:
        """What the first line of a request asks for."""
        return f"http://{self._authority}{path_and_query}" if self._forwarder else path_and_query

    def headers(self) -> list[tuple[bytes, bytes]]:
        """Those that each request must have."""
        login = self._forwarder.login_headers if self._forwarder else []
        return [(b"Host", self._authority.encode()), *login]

    def check_login(self, status: int) -> None:
        """Raise `NetworkError` if a response with this status is the proxy's refusal."""
        if self._proxy and status == _LOGIN_NEEDED:
            raise self._proxy.login_failure()

    async def connect(self) -> Streams:
        if self._forwarder:
            return await self._forwarder.connect(self._host)
        if self._proxy:
            streams = await UserProxy(self._proxy).tunnel(self._host, self._port)
        else:
            async with asyncio.timeout(CONNECT_SECONDS):
                streams = await dial(await self._addresses(), self._port)
        if self._tls:
            await self._start_tls(streams[1], self._tls)
        return streams

    async def _addresses(self) -> list[str]:
        if literal_address(self._host):
            return [self._host]
        loop = asyncio.get_running_loop()
        found = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
        return [str(address[0]) for *_, address in found]

    async def _start_tls(self, writer: asyncio.StreamWriter, tls: ssl.SSLContext) -> None:
        with ExitStack() as on_failure:
            on_failure.callback(writer.transport.abort)
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await writer.start_tls(tls, server_hostname=self._host.rstrip("."))
            except ssl.SSLCertVerificationError as error:
                raise untrusted(self._host, error) from error
            on_failure.pop_all()


def _in_ascii(host: str) -> str:
    return host if host.isascii() else host.encode("idna").decode()
