"""One model on one server: a request goes in, and deltas and a reply come out."""

import asyncio
import importlib
import re
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from generalist.core import ProviderError, ReplyLimits, ReplyTooLarge
from generalist.core._internal import JsonObject, StreamItem
from generalist.providers._http.failures import Failures
from generalist.providers._http.headers import checked_headers, secrets_in
from generalist.providers._http.response import Response
from generalist.providers._wire.encoding import to_json
from generalist.providers._wire.fields import Unreadable, parse
from generalist.providers._wire.reading import Reader, Reading, ReportedError

if TYPE_CHECKING:
    from generalist.providers._http.connection import Connection

_USUAL_SILENCE = 300.0
# Vendors send only keep-alives while a request is queued, or its model thinks unseen.
_USUAL_KEEP_ALIVE = 1_800.0
_LOOKUP_SECONDS = 5.0
_DRAIN_SECONDS = 0.25
_LONGEST_DOCUMENT = 32 * 1024 * 1024
_IMAGE = re.compile(rb'"data:image/|"type":"base64"')
_HEADERS = {"content-type": "application/json", "user-agent": "generalist"}


class Endpoint:
    """Keep-alives count as `silence`. If that is left open, they earn a longer wait."""

    def __init__(
        self, failures: Failures, headers: Mapping[str, str], silence: float | None
    ) -> None:
        self._headers = _HEADERS | checked_headers(headers)
        self._failures = replace(failures, secrets=secrets_in(self._headers))
        self._silence = silence or _USUAL_SILENCE
        self._keep_alive = silence or _USUAL_KEEP_ALIVE
        self._connection: Connection | None = None

    @property
    def reached(self) -> bool:
        """Whether the server has ever answered."""
        return self._connection is not None and self._connection.reached

    async def get(self, route: str) -> object:
        """A small JSON document, or `None` if the body is something else."""
        async with self._send(route, None, min(self._silence, _LOOKUP_SECONDS)) as response:
            return parse(await response.read_short(_LOOKUP_SECONDS))

    async def fetch(self, route: str, seconds: float, body: JsonObject | None = None) -> object:
        """A JSON document of any likely size, within `seconds` in all. Raises `ProviderError`."""
        document = bytearray()
        await self._open()
        try:
            async with (
                asyncio.timeout(seconds),
                self._send(route, None if body is None else to_json(body), seconds) as response,
            ):
                async for chunk in response.chunks:
                    document += chunk
                    if len(document) > _LONGEST_DOCUMENT:
                        raise self._failures.unreadable("it is over 32 MiB")
        except TimeoutError:
            raise self._failures.slow(seconds) from None
        value = await asyncio.to_thread(parse, document.decode("utf-8-sig", errors="replace"))
        if value is None:
            raise self._failures.not_an_api(response.headers.get("content-type", ""))
        return value

    async def stream(
        self, route: str, body: bytes, reader: Reader, limits: ReplyLimits
    ) -> AsyncGenerator[StreamItem, None]:
        reading = Reading(reader, limits)
        try:
            async with (
                self._send(route, body, self._silence) as response,
                aclosing(self._read(response, reading)) as steps,
            ):
                async for _ in steps:
                    for item in reader.draft.take_news():
                        yield item
            reply = reader.reply()
        except (ReportedError, Unreadable) as error:
            # What came just before the error is shown, as it would be had it come sooner.
            for item in reader.draft.take_news():
                yield item
            if isinstance(error, ReportedError):
                raise self._failures.reported(error.body) from None
            raise self._failures.unreadable(str(error)) from None
        yield reply

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.aclose()

    async def _read(self, response: Response, reading: Reading) -> AsyncGenerator[None, None]:
        """Read a body to the end of its reply, pausing after each chunk."""
        last_news = time.monotonic()
        try:
            async for chunk in response.chunks:
                has_news = reading.feed(chunk)
                yield
                if has_news:
                    last_news = time.monotonic()
                elif time.monotonic() - last_news > self._keep_alive:
                    raise self._failures.only_keep_alives(self._keep_alive)
                if reading.ended:
                    # Only a body that was read to its end leaves the connection fit for reuse.
                    await response.read_short(_DRAIN_SECONDS)
                    return
        except ProviderError as error:
            # After the stop reason, a broken connection can lose nothing but the token counts.
            if isinstance(error, ReplyTooLarge) or not reading.complete:
                raise
        reading.finish()
        yield
        if not reading.complete:
            content_type = response.headers.get("content-type", "")
            if reading.begun or "text/event-stream" in content_type:
                raise self._failures.cut("")
            raise self._failures.not_an_api(content_type)

    @asynccontextmanager
    async def _send(
        self, route: str, body: bytes | None, silence: float
    ) -> AsyncIterator[Response]:
        connection = await self._open()
        async with connection.send(route, self._headers, body, silence) as response:
            if not 200 <= response.status < 300:
                text = await response.read_short(min(silence, _LOOKUP_SECONDS))
                if response.status == 413 and body and _IMAGE.search(body):
                    raise self._failures.too_large_with_images(text)
                raise self._failures.rejected(response.status, response.headers, text)
            yield response

    async def _open(self) -> "Connection":
        if self._connection is None:
            connection = await asyncio.to_thread(_connect, self._failures)
            self._connection = self._connection or connection
        return self._connection


def _connect(failures: Failures) -> "Connection":
    if "httpx" not in sys.modules:
        _import_httpx_alone()
    from generalist.providers._http.connection import Connection

    return Connection(failures.address, failures)


def _import_httpx_alone() -> None:
    """Skip httpx's optional command line, which loads rich and click and doubles the time."""
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("httpx")
    finally:
        sys.modules.pop("httpx._main", None)
