"""The way to httpx. It is imported with the first request, off the event loop."""

import errno
import socket
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager

import httpx

from generalist.core import ProviderError, StreamStalled
from generalist.providers._http.address import Address
from generalist.providers._http.failures import Failures
from generalist.providers._http.joining import JoiningTransport
from generalist.providers._http.response import Response

_CONNECT_SECONDS = 10.0
_PROXY_REMEDY = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or add the host to NO_PROXY."
_TRUST_REMEDY = "To trust a private authority, set SSL_CERT_FILE to its certificate."


class Connection:
    """Kept-alive connections to one server. Making one blocks while it loads certificates.

    It is a bare transport and not a client, so no redirect is followed and no cookie is kept.
    """

    def __init__(self, address: Address, failures: Failures) -> None:
        self._address = address
        self._failures = failures
        self._proxy = _proxy_for(address)
        self.reached = False
        limits = httpx.Limits(max_connections=None, keepalive_expiry=60)
        try:
            self._transport = JoiningTransport(
                verify=_tls_context(address), proxy=self._proxy, limits=limits
            )
        except (ValueError, ImportError, httpx.InvalidURL):
            raise ProviderError(
                f"The proxy for {address} is not an http or https URL. {_PROXY_REMEDY}"
            ) from None

    @asynccontextmanager
    async def send(
        self, route: str, headers: Mapping[str, str], body: bytes | None, silence: float
    ) -> AsyncIterator[Response]:
        """POST a body, or GET with none. Any failure of the network is a `ProviderError`."""
        timeout = httpx.Timeout(silence, connect=_CONNECT_SECONDS)
        with self._explained(silence):
            request = httpx.Request(
                "GET" if body is None else "POST",
                self._address.url(route),
                headers=headers,
                content=body,
                extensions={"timeout": timeout.as_dict()},
            )
            response = await self._transport.handle_async_request(request)
        self.reached = True
        async with aclosing(response), aclosing(self._chunks(response, silence)) as chunks:
            yield Response(response.status_code, response.headers, chunks)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _chunks(
        self, response: httpx.Response, silence: float
    ) -> AsyncGenerator[bytes, None]:
        with self._explained(silence):
            async for chunk in response.aiter_bytes():
                yield chunk

    @contextmanager
    def _explained(self, silence: float) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise self._unreachable(error) from error
        except httpx.TimeoutException as error:
            raise StreamStalled(
                f"{self._address} sent nothing for {silence:g} s. "
                "Check that the server is working, and try again.",
                retryable=True,
            ) from error
        except httpx.InvalidURL as error:
            raise ProviderError(f"{self._address} is not a valid URL. Correct it.") from error
        except (httpx.HTTPError, OSError) as error:
            raise self._failures.cut(str(error)) from None

    def _unreachable(self, error: Exception) -> ProviderError:
        causes = list(_causes(error))
        cause, remedy = _diagnosis(causes)
        detail = self._failures.quote(cause)
        if self._proxy and remedy != _TRUST_REMEDY:
            detail = f"{detail}, through the proxy"
            remedy = _PROXY_REMEDY
        # A server that has answered before is probably restarting. Otherwise the setup is wrong.
        passing = self.reached or isinstance(error, httpx.ConnectTimeout)
        return ProviderError(
            f"Cannot connect to {self._address}: {detail}. {remedy}",
            retryable=passing and remedy != _TRUST_REMEDY,
        )


def _diagnosis(causes: list[BaseException]) -> tuple[str, str]:
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its TLS certificate is not trusted ({cause.verify_message})", _TRUST_REMEDY
        if isinstance(cause, ssl.SSLError):
            return "the TLS handshake failed", "If the server speaks plain HTTP, use http://."
        if isinstance(cause, socket.gaierror):
            return "the host name was not found", "Check the URL and your network."
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            return (
                "connection refused",
                "Start the server (for Ollama, `ollama serve`), or correct the base URL.",
            )
        if isinstance(cause, httpx.ConnectTimeout):
            return f"no answer in {_CONNECT_SECONDS:g} s", "Check the URL and your network."
    return str(causes[0]) or "the connection failed", "Check the URL and your network."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        if isinstance(error, BaseExceptionGroup):
            # There is one failure for each of the host's addresses.
            yield from error.exceptions
        error = error.__cause__ or error.__context__


def _proxy_for(address: Address) -> str | None:
    if address.is_loopback:
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(address.parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(address.parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _tls_context(address: Address) -> ssl.SSLContext:
    if address.parts.scheme == "http":
        # httpx insists on one. With no certificates to load it is free, and it trusts nobody.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ProviderError(
            f"Cannot load the trusted TLS certificates ({error.strerror}). "
            "Correct or unset SSL_CERT_FILE and SSL_CERT_DIR."
        ) from error
