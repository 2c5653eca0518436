"""The connections to one server. This module is imported with the first request, in a thread.

It uses httpx2, which continues httpx, since httpx imports its command line and rich with it.
"""

import asyncio
import errno
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import httpcore2
import httpx2

from generalist.core import ProviderError, StreamStalled
from generalist.core._internal import record
from generalist.host.errors import NetworkError
from generalist.host.http_clients import causes, check_login, connecting, connection_pool
from generalist.host.proxies import Proxy, proxy_for
from generalist.providers._http.address import Address
from generalist.providers._http.failures import FailureExplainer
from generalist.providers._http.joining import JoiningBackend

_LONGEST_SHORT_BODY = 64 * 1024
_CONNECT_SECONDS = 10.0
_CANNOT_CONNECT = (httpcore2.ConnectError, httpcore2.ConnectTimeout)
_BROKEN = (httpcore2.NetworkError, httpcore2.ProtocolError, httpx2.HTTPError, OSError)


@record
class HttpResponse:
    """A response whose status and headers have arrived, and whose body is still to be read."""

    status: int
    headers: Mapping[str, str]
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


class _Transport(httpx2.AsyncBaseTransport):
    """Does the job of httpx's own transport, which cannot be given a network backend.

    Errors of the network are raised as httpcore's, and are not translated to httpx's.
    """

    def __init__(self, scheme: str, proxy: Proxy | None) -> None:
        self._pool = connection_pool(scheme, proxy, JoiningBackend())

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._pool.handle_async_request(
            httpcore2.Request(
                request.method,
                _for_httpcore(request.url),
                headers=request.headers.raw,
                content=request.content,
                extensions=request.extensions,
            )
        )
        return httpx2.Response(response.status, headers=response.headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._pool.aclose()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_stream()

    async def aclose(self) -> None:
        await self._response.aclose()


def _for_httpcore(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(
        scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
    )


class ConnectionPool:
    """Kept-alive connections to one server. Making one blocks while it loads certificates.

    It is a bare transport and not a client, so no redirect is followed and no cookie is kept.
    """

    def __init__(self, address: Address, failures: FailureExplainer) -> None:
        self._address = address
        self._failures = failures
        self.reached = False
        try:
            self._proxy = proxy_for(address.parts.scheme, address.host, address.parts.port)
            self._transport = _Transport(address.parts.scheme, self._proxy)
        except NetworkError as error:
            raise ProviderError(str(error)) from None

    @asynccontextmanager
    async def send(
        self, route: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> AsyncIterator[HttpResponse]:
        """POST a body, or GET with none. Any failure of the network is a `ProviderError`."""
        timeout = httpx2.Timeout(silence, connect=_CONNECT_SECONDS)
        with self._explained(silence):
            request = httpx2.Request(
                "GET" if body is None else "POST",
                self._address.url(route),
                headers=headers,
                content=body,
                extensions={"timeout": timeout.as_dict()},
            )
            async with connecting(request, self._proxy):
                response = await self._transport.handle_async_request(request)
        async with aclosing(response), aclosing(self._chunks(response, silence)) as chunks:
            with self._explained(silence):
                check_login(response.status_code, self._proxy)
            self.reached = True
            yield HttpResponse(response.status_code, response.headers, chunks)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _chunks(
        self, response: httpx2.Response, silence: float
    ) -> AsyncGenerator[bytes, None]:
        with self._explained(silence):
            async for chunk in response.aiter_bytes():
                yield chunk

    @contextmanager
    def _explained(self, silence: float) -> Iterator[None]:
        try:
            yield
        except NetworkError as error:
            raise ProviderError(str(error), retryable=self._may_pass(error)) from error
        except _CANNOT_CONNECT as error:
            raise self._unreachable(error) from error
        except httpcore2.TimeoutException as error:
            raise StreamStalled(
                f"{self._address} sent nothing for {silence:g} s. "
                "Check that the server is working. "
                "If the model needs longer, raise the provider's silence_timeout.",
                retryable=True,
            ) from error
        except httpx2.InvalidURL as error:
            raise ProviderError(f"{self._address} is not a valid URL. Correct it.") from error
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
        return self.reached or any(isinstance(cause, httpcore2.ConnectTimeout) for cause in chain)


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
        if isinstance(cause, httpcore2.ConnectTimeout):
            return f"no answer in {_CONNECT_SECONDS:g} s", "Check the URL and your network."
    return str(chain[0]) or "the connection failed", "Check the URL and your network."
