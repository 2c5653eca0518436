"""The only use of httpcore. This module is imported with the first request, off the event loop.

httpx is built on httpcore, and would add 35 ms of imports to every start.
"""

import asyncio
import errno
import socket
import ssl
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import httpcore

from generalist.core import ProviderError, StreamStalled
from generalist.core._internal import record
from generalist.host.errors import NetworkError
from generalist.host.http_clients import causes, check_login, connecting, connection_pool
from generalist.host.proxies import proxy_for
from generalist.providers._http.address import Address
from generalist.providers._http.failures import FailureExplainer
from generalist.providers._http.joining import JoiningBackend

_LONGEST_SHORT_BODY = 64 * 1024
_CONNECT_SECONDS = 10.0
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_CANNOT_CONNECT = (httpcore.ConnectError, httpcore.ConnectTimeout)
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError, zlib.error, OSError)


@record
class HttpResponse:
    """A response whose status and headers have arrived, and whose body is still to be read."""

    status: int
    headers: Mapping[str, str]
    """The names are in lower case."""
    chunks: AsyncIterator[bytes]

    async def read_short(self, seconds: float) -> bytes:
        """Read a body that should be short and prompt, and make do with its start if it is not."""
        body = bytearray()
        with suppress(TimeoutError, ProviderError):
            async with asyncio.timeout(seconds):
                async for chunk in self.chunks:
                    body += chunk
                    if len(body) > _LONGEST_SHORT_BODY:
                        break
        return bytes(body[:_LONGEST_SHORT_BODY])


class ConnectionPool:
    """Kept-alive connections to one server. Making one blocks while it loads certificates.

    No redirect is followed and no cookie is kept.
    """

    def __init__(self, address: Address, failures: FailureExplainer) -> None:
        self._address = address
        self._failures = failures
        self.reached = False
        try:
            self._proxy = proxy_for(address.parts.scheme, address.host, address.parts.port)
            self._pool = connection_pool(address.parts.scheme, self._proxy, JoiningBackend())
        except NetworkError as error:
            raise ProviderError(str(error)) from None

    @asynccontextmanager
    async def send(
        self, route: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> AsyncIterator[HttpResponse]:
        """POST a body, or GET with none. Any failure of the network is a `ProviderError`."""
        with self._explained(silence):
            request = self._request(route, headers, body, silence)
            async with connecting(request, self._address.host, self._proxy):
                response = await self._pool.handle_async_request(request)
        received = {
            name.decode().lower(): value.decode(errors="replace")
            for name, value in response.headers
        }
        body_chunks = self._chunks(response, received.get("content-encoding", ""), silence)
        async with aclosing(response), aclosing(body_chunks) as chunks:
            with self._explained(silence):
                check_login(response.status, self._proxy)
            self.reached = True
            yield HttpResponse(response.status, received, chunks)

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _request(
        self, route: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> httpcore.Request:
        parts = self._address.parts
        host = (parts.hostname or "").encode("idna")
        name = b"[%b]" % host if b":" in host else host
        sent = [(b"host", b"%b:%d" % (name, parts.port) if parts.port else name)]
        sent += [(key.encode(), value.encode()) for key, value in headers.items()]
        if body is not None:
            sent.append((b"content-length", b"%d" % len(body)))
        target = self._address.target(route)
        return httpcore.Request(
            "GET" if body is None else "POST",
            httpcore.URL(scheme=parts.scheme, host=host, port=parts.port, target=target),
            headers=sent,
            content=body,
            extensions={
                "timeout": {"connect": _CONNECT_SECONDS, "read": silence, "write": silence}
            },
        )

    async def _chunks(
        self, response: httpcore.Response, encoding: str, silence: float
    ) -> AsyncGenerator[bytes, None]:
        # We do not ask for compression, but some gateways add it all the same.
        is_compressed = encoding.lower() in ("gzip", "deflate")
        decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        with self._explained(silence):
            async for chunk in response.aiter_stream():
                yield decompressor.decompress(chunk) if is_compressed else chunk

    @contextmanager
    def _explained(self, silence: float) -> Iterator[None]:
        try:
            yield
        except NetworkError as error:
            raise ProviderError(str(error), retryable=self._may_pass(error)) from error
        except _CANNOT_CONNECT as error:
            raise self._unreachable(error) from error
        except httpcore.TimeoutException as error:
            raise StreamStalled(
                f"{self._address} sent nothing for {silence:g} s. "
                "Check that the server is working. "
                "If the model needs longer, raise the provider's silence_timeout.",
                retryable=True,
            ) from error
        except _BROKEN as error:
            raise self._failures.cut(str(error)) from None

    def _unreachable(self, error: Exception) -> ProviderError:
        cause, remedy = _diagnosis(list(causes(error)))
        return ProviderError(
            f"Cannot connect to {self._address}: {self._failures.quote(cause)}. {remedy}",
            retryable=self._may_pass(error),
        )

    def _may_pass(self, error: Exception) -> bool:
        """A server that has answered is probably restarting. Otherwise the setup is wrong."""
        chain = list(causes(error))
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain):
            return False
        return self.reached or any(isinstance(cause, httpcore.ConnectTimeout) for cause in chain)


def _diagnosis(chain: list[BaseException]) -> tuple[str, str]:
    """Why a connection failed, and what the user can do about it."""
    for cause in chain:
        if isinstance(cause, ssl.SSLError):
            return "the TLS handshake failed", "If the server speaks plain HTTP, use http://."
        if isinstance(cause, socket.gaierror):
            return "the host name was not found", "Check the URL and your network."
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            return (
                "connection refused",
                "Start the server (for Ollama, `ollama serve`), or correct the base URL.",
            )
        if isinstance(cause, httpcore.ConnectTimeout):
            return f"no answer in {_CONNECT_SECONDS:g} s", "Check the URL and your network."
    return str(chain[0]) or "the connection failed", "Check the URL and your network."
