"""The one place where HTTP clients are built, so that all have the same proxies and certificates.

There are two libraries, httpx and its fork httpx2, which MCP and Hugging Face need. They have the
same interface and unrelated classes, so this module imports neither and uses the caller's.
"""

import asyncio
import re
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from generalist.host.certificates import http_tls_context, untrusted
from generalist.host.errors import NetworkError
from generalist.host.proxies import Proxy, proxy_for

if TYPE_CHECKING:
    import httpcore2

Options = ParamSpec("Options")
Client = TypeVar("Client")

_CONNECT_SECONDS = 10
_LOGIN_NEEDED = 407
# The libraries say only in words that a proxy did not accept the login.
_LOGIN_REFUSED = re.compile(r"^40[17]\b|^Invalid username|from proxy server, but", re.I)


def new_client(
    kind: Callable[Options, Client], /, *arguments: Options.args, **options: Options.kwargs
) -> Client:
    """Make a `Client` or `AsyncClient` of httpx or httpx2, or of a subclass. It does not block.

    The proxy is chosen for each request, redirects included. A failure of a proxy or a certificate
    is the library's `ConnectError` or `ConnectTimeout`, and `network_error` gives its explanation.
    """
    assert isinstance(kind, type)
    base = next(each for each in kind.__mro__ if each.__module__ in ("httpx", "httpx2"))
    library = sys.modules[base.__module__]
    is_async = issubclass(base, library.AsyncClient)
    options["transport"] = AsyncTransport(library) if is_async else _Transport(library)
    client: Client = kind(*arguments, **options)
    return client


def network_error(error: BaseException) -> NetworkError | None:
    """What to tell the user, if a proxy or a certificate caused this error of a client."""
    return next((cause for cause in causes(error) if isinstance(cause, NetworkError)), None)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from causes(member)
        error = error.__cause__ or error.__context__


def explain(error: BaseException, host: str, proxy: Proxy | None) -> NetworkError | None:
    """Explain a failure to connect, if a certificate or the proxy is to blame."""
    chain = list(causes(error))
    for cause in chain:
        if isinstance(cause, NetworkError):
            return cause
        if isinstance(cause, ssl.SSLCertVerificationError):
            either = proxy and proxy.scheme == "https"
            return untrusted(f"{host} or of {proxy}" if either else host, cause)
    if proxy is None:
        return None
    if _LOGIN_REFUSED.search(str(error)):
        return proxy.login_failure()
    return proxy.failure(host, _problem(chain))


def _problem(chain: list[BaseException]) -> str:
    for cause in chain:
        if isinstance(cause, ConnectionRefusedError):
            return "connection refused"
        if isinstance(cause, TimeoutError):
            return "no answer in time"
        if isinstance(cause, ssl.SSLError):
            return "the TLS handshake failed"
        if type(cause).__module__.startswith("socksio"):
            return "it does not speak SOCKS5"
    said = "".join(filter(str.isprintable, str(chain[0])))
    return said[:200].rstrip(".") or "the connection was closed"


def connection_pool(
    scheme: str, proxy: Proxy | None, backend: "httpcore2.AsyncNetworkBackend"
) -> "httpcore2.AsyncConnectionPool":
    """For a caller that needs its own network backend, which httpx cannot be given.

    It blocks to load certificates. Send each request inside `connecting`. Raises `NetworkError`.
    """
    import httpcore2

    through = None
    if proxy:
        through = httpcore2.Proxy(
            httpcore2.URL(scheme=proxy.scheme, host=proxy.host, port=proxy.port, target="/"),
            auth=(proxy.user.encode(), proxy.password.encode()) if proxy.login else None,
            ssl_context=_tls("https") if proxy.scheme == "https" else None,
        )
    return httpcore2.AsyncConnectionPool(
        ssl_context=_tls(scheme),
        proxy=through,
        max_connections=None,
        keepalive_expiry=60,
        network_backend=backend,
    )


@asynccontextmanager
async def connecting(request: Any, proxy: Proxy | None) -> AsyncIterator[None]:
    """Watch an httpx request that is sent in this block, and raise `NetworkError` if a proxy or a
    certificate keeps it from its server.

    httpcore would wait for ever for a SOCKS greeting, as from a port that really speaks HTTP.
    """
    progress = _Progress()

    async def trace(event: str, details: dict[str, Any]) -> None:
        progress.note(event, details)
        if event.endswith("socks5_connection.started"):
            deadline.reschedule(asyncio.get_running_loop().time() + _CONNECT_SECONDS)
        elif event.endswith("socks5_connection.complete"):
            deadline.reschedule(None)
        elif event.endswith("socks5_connection.failed"):
            await progress.socks_stream.aclose()

    request.extensions = {**request.extensions, "trace": trace}
    with progress.explaining(request.extensions.get("sni_hostname", request.url.host), proxy):
        async with asyncio.timeout(None) as deadline:
            yield


def check_login(status: int, proxy: Proxy | None) -> None:
    """Raise `NetworkError` if this response to a plain HTTP request is the proxy's refusal."""
    if proxy and status == _LOGIN_NEEDED:
        raise proxy.login_failure()


class _Progress:
    """Follows httpcore's trace of one request, to know whether it may have reached the server."""

    def __init__(self) -> None:
        self._is_sent = False
        self.socks_stream: Any = None
        """The connection to a SOCKS proxy, which httpcore leaves open if the greeting fails."""

    def note(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("send_request_headers.started"):
            self._is_sent = details["request"].method != b"CONNECT"
        elif event.endswith("socks5_connection.started"):
            self.socks_stream = details["stream"]

    @contextmanager
    def explaining(self, host: str, proxy: Proxy | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            explanation = None if self._is_sent else explain(error, host, proxy)
            if explanation is None or explanation is error:
                raise
            raise explanation from error


class _Routes:
    """The library's own transports, one for each way out. Each is made when it is first needed."""

    def __init__(self, library: Any, kind: Any) -> None:
        self._library = library
        self._kind = kind
        self.transports: dict[tuple[str, Proxy | None], Any] = {}

    def transport(self, scheme: str, proxy: Proxy | None) -> Any:
        """It blocks to import httpcore and to load certificates."""
        if (scheme, proxy) in self.transports:
            return self.transports[scheme, proxy]
        through = None
        if proxy:
            proxy_tls = _tls("https") if proxy.scheme == "https" else None
            through = self._library.Proxy(proxy.url, ssl_context=proxy_tls)
        made = self._kind(verify=_tls(scheme), proxy=through)
        return self.transports.setdefault((scheme, proxy), made)

    @contextmanager
    def raising_library_errors(self) -> Iterator[None]:
        """Code that uses a client, an SDK's included, knows only the library's errors."""
        try:
            yield
        except NetworkError as error:
            is_slow = any(isinstance(cause, TimeoutError) for cause in causes(error))
            kind = self._library.ConnectTimeout if is_slow else self._library.ConnectError
            raise kind(str(error)) from error


class AsyncTransport:
    """A transport for the `AsyncClient` of `library`, for an SDK that builds its own client."""

    def __init__(self, library: Any) -> None:
        self._routes = _Routes(library, library.AsyncHTTPTransport)

    async def handle_async_request(self, request: Any) -> Any:
        with self._routes.raising_library_errors():
            proxy = await asyncio.to_thread(_proxy_of, request.url)
            return await self.send(request, proxy)

    async def send(self, request: Any, proxy: Proxy | None) -> Any:
        """Send it by a way that the caller has chosen. Raises `NetworkError` and the library's."""
        transport = await asyncio.to_thread(self._routes.transport, request.url.scheme, proxy)
        async with connecting(request, proxy):
            response = await transport.handle_async_request(request)
        if proxy and response.status_code == _LOGIN_NEEDED:
            await response.aclose()
            raise proxy.login_failure()
        return response

    async def aclose(self) -> None:
        while self._routes.transports:
            await self._routes.transports.popitem()[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


class _Transport:
    def __init__(self, library: Any) -> None:
        self._routes = _Routes(library, library.HTTPTransport)

    def handle_request(self, request: Any) -> Any:
        with self._routes.raising_library_errors():
            proxy = _proxy_of(request.url)
            transport = self._routes.transport(request.url.scheme, proxy)
            progress = _Progress()

            def trace(event: str, details: dict[str, Any]) -> None:
                progress.note(event, details)
                if event.endswith("socks5_connection.failed"):
                    progress.socks_stream.close()

            request.extensions = {**request.extensions, "trace": trace}
            with progress.explaining(request.url.host, proxy):
                response = transport.handle_request(request)
            if proxy and response.status_code == _LOGIN_NEEDED:
                response.close()
                raise proxy.login_failure()
            return response

    def close(self) -> None:
        while self._routes.transports:
            self._routes.transports.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _proxy_of(url: Any) -> Proxy | None:
    return proxy_for(url.scheme, url.raw_host.decode(), url.port)


def _tls(scheme: str) -> ssl.SSLContext:
    if scheme == "http":
        # Plain HTTP never uses it, so spare the time that loading certificates takes.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return http_tls_context()
