"""One model on one server: a request goes in, and deltas and a reply come out."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from generalist.core import AuthFailed, Notice, ProviderError, ReplyLimits, ReplyTooLarge
from generalist.core._internal import (
    JsonObject,
    StreamItem,
    declare_secret,
    declared_secrets,
    lazy_regex,
)
from generalist.providers._http.address import checked_headers, secret_values
from generalist.providers._http.credentials import Credential, KeyHeaders, as_bearer
from generalist.providers._http.failures import FailureExplainer
from generalist.providers._wire.encoding import to_json
from generalist.providers._wire.fields import MalformedReply, parse_bytes
from generalist.providers._wire.reading import BodyParser, ReplyReader, ReportedError

if TYPE_CHECKING:
    from generalist.providers._http.connection import ConnectionPool, HttpResponse

_USUAL_SILENCE = 300.0
# Vendors send only keep-alives while a request is queued, or its model thinks unseen.
_USUAL_KEEP_ALIVE = 1_800.0
_SHARE_BEFORE_NOTICE = 0.1
_LOOKUP_SECONDS = 5.0
_DRAIN_SECONDS = 0.25
_LONGEST_DOCUMENT = 32 * 1024 * 1024
_IMAGE = lazy_regex(rb'"data:image/|"type":"base64"')
# Bedrock refuses a key with HTTP 403, and Gemini with HTTP 400.
_STALE_KEY = lazy_regex(r"expired|authentication failed|security token", re.IGNORECASE)
_HEADERS = {"content-type": "application/json", "user-agent": "generalist"}


class Endpoint:
    """Sends requests to one server, and reads the replies as they stream.

    Every failure is raised as a `ProviderError`. `silence` is the longest wait in seconds for
    anything but keep-alives. If it is `None`, the wait is 300 seconds for any bytes at all, and
    1,800 while keep-alives come. `key_headers` says how `key` is sent, and `headers` outrank those.
    """

    def __init__(
        self,
        failures: FailureExplainer,
        headers: Mapping[str, str],
        silence: float | None,
        key: str | Credential = "",
        key_headers: KeyHeaders = as_bearer,
    ) -> None:
        self._headers = _HEADERS | checked_headers(headers)
        self._key = key
        self._key_headers = key_headers
        self._failures = replace(failures, secrets=secret_values(self._headers))
        if isinstance(key, str):
            self._mask(key)
        else:
            self._failures = replace(self._failures, key_source=key.source, key_remedy=key.remedy)
        self._silence = silence or _USUAL_SILENCE
        self._keep_alive = silence or _USUAL_KEEP_ALIVE
        self._connection: ConnectionPool | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._gives_stop_reasons = False

    @property
    def reached(self) -> bool:
        """Whether the server has ever answered."""
        return self._connection is not None and self._connection.reached

    async def get(self, route: str) -> object:
        """A small JSON document, or `None` if the body is something else."""
        async with self._send(route, None, min(self._silence, _LOOKUP_SECONDS)) as response:
            return parse_bytes(await response.read_short(_LOOKUP_SECONDS))

    async def fetch(
        self,
        route: str,
        seconds: float,
        body: JsonObject | None = None,
        *,
        may_be_absent: bool = False,
    ) -> object:
        """A JSON document of any likely size, within `seconds` in all. Raises `ProviderError`.

        If it `may_be_absent`, a 404 gives `None`, which saves the time that explaining it takes.
        """
        document = bytearray()
        data = None if body is None else to_json(body)
        await self._open()
        await self._current_key()  # The time that a key takes to come is not the server's.
        try:
            async with (
                asyncio.timeout(seconds),
                self._send(route, data, seconds, may_be_absent=may_be_absent) as response,
            ):
                async for chunk in response.chunks:
                    document += chunk
                    if len(document) > _LONGEST_DOCUMENT:
                        raise self._failures.unreadable("it is over 32 MiB")
        except TimeoutError:
            raise self._failures.slow(seconds) from None
        if response.status == 404:
            return None
        value = await asyncio.to_thread(parse_bytes, document)
        if value is None:
            raise self._failures.not_an_api(response.headers.get("content-type", ""))
        return value

    async def stream(
        self,
        route: str,
        body: bytes,
        reader: ReplyReader,
        limits: ReplyLimits,
        request_headers: Mapping[str, str],
    ) -> AsyncGenerator[StreamItem, None]:
        parser = BodyParser(reader, limits)
        try:
            async with (
                self._send(route, body, self._silence, request_headers) as response,
                aclosing(self._read(response, parser)) as steps,
            ):
                async for notice in steps:
                    for item in reader.tracker.take_deltas():
                        yield item
                    if notice:
                        yield notice
            reply = reader.reply()
            if not reply.calls:
                self._check_stop_reason(reader.stop_reason)
        except (ReportedError, MalformedReply, ProviderError) as error:
            for item in _left_at_failure(reader, error):
                yield item
            if isinstance(error, ReportedError):
                raise self._failures.reported(error.body) from None
            if isinstance(error, MalformedReply):
                raise self._failures.unreadable(str(error)) from None
            raise
        yield reply

    async def aclose(self) -> None:
        if self._connection and self._loop is asyncio.get_running_loop():
            await self._connection.aclose()

    def _check_stop_reason(self, reason: str) -> None:
        """A few servers never give one. From any other, an answer without one was cut short."""
        if reason:
            self._gives_stop_reasons = True
        elif self._gives_stop_reasons:
            raise self._failures.cut("it has no stop reason")

    async def _read(
        self, response: "HttpResponse", parser: BodyParser
    ) -> AsyncGenerator[Notice | None, None]:
        """Read a body to the end of its reply, pausing after each chunk and for each notice."""
        last_content = time.monotonic()
        was_announced = False
        try:
            async for chunk in response.chunks:
                has_content = parser.feed(chunk)
                yield None
                if has_content:
                    last_content = time.monotonic()
                waited = time.monotonic() - last_content
                if waited > self._keep_alive:
                    raise self._failures.only_keep_alives(self._keep_alive)
                if waited > self._keep_alive * _SHARE_BEFORE_NOTICE and not was_announced:
                    was_announced = True
                    yield Notice(
                        f"{self._failures.address} is sending only keep-alives, so the model may "
                        f"be queued or thinking. It has {self._keep_alive:g} s in all to go on "
                        "(the provider's silence_timeout)."
                    )
                if parser.ended:
                    # Only a body that was read to its end leaves the connection fit for reuse.
                    await response.read_short(_DRAIN_SECONDS)
                    return
        except ProviderError as error:
            # After the stop reason, a broken connection can lose nothing but the token counts.
            if isinstance(error, ReplyTooLarge) or not parser.complete:
                raise
        parser.finish()
        yield None
        if not parser.complete:
            content_type = response.headers.get("content-type", "")
            if parser.begun or "text/event-stream" in content_type:
                raise self._failures.cut("")
            raise self._failures.not_an_api(content_type)

    @asynccontextmanager
    async def _send(
        self,
        route: str,
        body: bytes | None,
        silence: float,
        request_headers: Mapping[str, str] | None = None,
        *,
        may_be_absent: bool = False,
    ) -> AsyncIterator["HttpResponse"]:
        """A successful response. If the key is refused, a `Credential` may replace it once."""
        connection = await self._open()
        key = await self._current_key()
        may_renew = True
        while True:
            headers = (self._key_headers(key) if key else {}) | self._headers
            headers = {**(request_headers or {}), **headers}
            async with connection.send(route, headers, body, silence) as response:
                if 200 <= response.status < 300 or (may_be_absent and response.status == 404):
                    yield response
                    return
                error = await self._refusal(response, body, silence)
            if not (may_renew and _blames_key(response.status, error)):
                raise error
            may_renew = False
            rejected = key
            key = await self._current_key(rejected)
            if key == rejected:
                raise error

    async def _refusal(
        self, response: "HttpResponse", body: bytes | None, silence: float
    ) -> ProviderError:
        # This is an error already, and any part of it that can be read is worth showing.
        said = await response.read_short(min(silence, _LOOKUP_SECONDS))
        text = said.decode(errors="replace")
        if response.status == 413 and body and _IMAGE.search(body):
            return self._failures.too_large_with_images(text)
        return self._failures.rejected(response.status, response.headers, text)

    async def _current_key(self, rejected: str | None = None) -> str:
        if isinstance(self._key, str):
            return self._key
        key = await self._key.key(rejected)
        if key != self._failures.key:
            declare_secret(key)
            self._mask(key)
        return key

    def _mask(self, key: str) -> None:
        """Keep this key out of errors, and the earlier ones, which requests may still be using."""
        secrets = (*secret_values(self._headers), *secret_values({"key": key}), *declared_secrets())
        self._failures = replace(self._failures, key=key, secrets=secrets)

    async def _open(self) -> "ConnectionPool":
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            # A program has called `asyncio.run` again, and the old loop's connections are dead.
            self._loop = loop
            self._connection = None
        if self._connection is None:
            connection = await asyncio.to_thread(_connect, self._failures)
            self._connection = self._connection or connection
        return self._connection


def _left_at_failure(reader: ReplyReader, error: Exception) -> Iterator[StreamItem]:
    """The deltas that came just before the error, and the count, since those tokens are billed."""
    if not isinstance(error, ReplyTooLarge):
        yield from reader.tracker.take_deltas()
    if reader.usage:
        yield reader.usage


def _blames_key(status: int, error: ProviderError) -> bool:
    return status == 401 or (isinstance(error, AuthFailed) and bool(_STALE_KEY.search(str(error))))


def load_http_client() -> None:
    """Do the imports that the first request would wait for. It blocks, and contacts nobody."""
    from generalist.providers._http import connection  # noqa: F401


def _connect(failures: FailureExplainer) -> "ConnectionPool":
    from generalist.providers._http.connection import ConnectionPool

    return ConnectionPool(failures.address, failures)
