"""The connections to one server. This module is imported with the first request, in a thread.

They use h11 directly. httpx is built on h11 too, but takes 80 ms more to import, which every start
would pay, and several times as long over each request.
"""

import asyncio
import errno
import socket
import ssl
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import h11

from generalist.core import ProviderError, StreamStalled
from generalist.core._internal import record
from generalist.host.errors import NetworkError, causes
from generalist.host.http_route import CONNECT_SECONDS, HttpRoute
from generalist.providers._http.address import Address
from generalist.providers._http.exchange import Connection, Silence
from generalist.providers._http.failures import FailureExplainer

_LONGEST_SHORT_BODY = 64 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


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
        self._idle: list[Connection] = []
        self._all: set[Connection] = set()
        try:
            self._route = HttpRoute(address.parts)
        except NetworkError as error:
            raise ProviderError(str(error)) from None

    @asynccontextmanager
    async def send(
        self, route: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> AsyncIterator[HttpResponse]:
        """POST a body, or GET with none. Any failure of the network is a `ProviderError`."""
        connection = await self._take()
        try:
            with self._explained(silence):
                request = self._request(route, headers, body)
                response = await connection.ask(request, body or b"", silence)
                self._route.check_login(response.status_code)
            self.reached = True
            received = {
                name.decode(): value.decode(errors="replace") for name, value in response.headers
            }
            encoding = received.get("content-encoding", "")
            async with aclosing(self._chunks(connection, encoding, silence)) as chunks:
                yield HttpResponse(response.status_code, received, chunks)
        finally:
            if connection.is_reusable:
                self._idle.append(connection)
            else:
                self._close(connection)

    async def aclose(self) -> None:
        self._idle.clear()
        for connection in list(self._all):
            self._close(connection)
        await asyncio.sleep(0)  # The sockets are closed in the event loop's next pass.

    async def _take(self) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_reusable:
                return connection
            self._close(connection)
        try:
            connection = Connection(await self._route.connect())
        except NetworkError as error:
            raise ProviderError(str(error), retryable=self._may_pass(error)) from error
        except OSError as error:
            raise self._unreachable(error) from error
        self._all.add(connection)
        return connection

    def _close(self, connection: Connection) -> None:
        self._all.discard(connection)
        connection.close()

    def _request(self, route: str, headers: Mapping[str, str], body: bytes | None) -> h11.Request:
        sent = self._route.headers()
        sent += [(name.encode(), value.encode()) for name, value in headers.items()]
        if body is not None:
            sent.append((b"Content-Length", b"%d" % len(body)))
        return h11.Request(
            method="GET" if body is None else "POST",
            target=self._route.target(self._address.target(route)),
            headers=sent,
        )

    async def _chunks(
        self, connection: Connection, encoding: str, silence: float
    ) -> AsyncGenerator[bytes, None]:
        # We do not ask for compression, but some gateways add it all the same.
        is_compressed = encoding.lower() in ("gzip", "deflate")
        decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        with self._explained(silence):
            async with aclosing(connection.body(silence)) as chunks:
                async for chunk in chunks:
                    yield decompressor.decompress(chunk) if is_compressed else chunk

    @contextmanager
    def _explained(self, silence: float) -> Iterator[None]:
        try:
            yield
        except NetworkError as error:
            raise ProviderError(str(error), retryable=self._may_pass(error)) from error
        except Silence as error:
            raise StreamStalled(
                f"{self._address} sent nothing for {silence:g} s. "
                "Check that the server is working. "
                "If the model needs longer, raise the provider's silence_timeout.",
                retryable=True,
            ) from error
        except (OSError, h11.ProtocolError, zlib.error) as error:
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
        return self.reached or any(isinstance(cause, TimeoutError) for cause in chain)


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
        if isinstance(cause, TimeoutError):
            return f"no answer in {CONNECT_SECONDS:g} s", "Check the URL and your network."
    return str(chain[0]) or "the connection failed", "Check the URL and your network."
