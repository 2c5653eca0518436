"""One connection to a server, from its start to its end. Results leave here as plain JSON."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from generalist.core._internal import JsonObject
from generalist.tools._remote.mcp.definition import ServerDefinition
from generalist.tools._remote.mcp.errors import NotDelivered, ServerError
from generalist.tools._remote.mcp.sdk.http import explain_oauth_error, http_transport
from generalist.tools._remote.mcp.sdk.stdio import ServerLog, stdio_transport
from generalist.tools._surroundings import Surroundings

_MOST_ITEMS = 5_000
_MOST_PAGES = 1_000
_CLOSING_SECONDS = 3
_US = types.Implementation(name="generalist", version=version("generalist-tools"))

# With no handler, Python would print the SDK's warnings over our screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class McpConnection:
    """Every method raises only `ServerError`. `changed` is called when `tools` has changed."""

    def __init__(
        self,
        definition: ServerDefinition,
        surroundings: Surroundings,
        log: ServerLog,
        changed: Callable[[], None],
    ) -> None:
        self.tools: list[JsonObject] = []
        self.has_resources = False
        self.lost = ""
        """Why it is over, once it is."""
        self._entry = definition
        self._surroundings = surroundings
        self._log = log
        self._changed = changed
        self._refusal = ""
        self._stale = asyncio.Event()
        self._over = asyncio.Event()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The SDK's client must be entered and left in one task.
        self._holder = asyncio.create_task(self._hold())

    async def opened(self) -> None:
        outcomes: list[asyncio.Future[Any]] = [self._client, self._holder]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            raise self._holder.result() or ServerError(self.lost)

    async def call(
        self, name: str, arguments: JsonObject, say: Callable[[str], None]
    ) -> JsonObject:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            say(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        async with self._using() as client:
            return _plain(await client.call_tool(name, arguments, progress_callback=progress))

    async def read(self, uri: str) -> JsonObject:
        async with self._using() as client:
            return _plain(await client.read_resource(uri))

    async def resources(self) -> list[JsonObject]:
        async with self._using() as client:
            found = await _every(client.list_resources, "resources")
            return found + await _every(client.list_resource_templates, "resource_templates")

    async def aclose(self) -> None:
        self._lose("It was disconnected.")
        if self._client.done():
            await asyncio.wait([self._holder], timeout=_CLOSING_SECONDS)
        self._holder.cancel()
        await asyncio.wait([self._holder])

    async def _hold(self) -> ServerError | None:
        try:
            async with self._new_client() as client:
                self.has_resources = client.server_capabilities.resources is not None
                self.tools = await _tools(client)
                self._client.set_result(client)
                jobs = [asyncio.create_task(job(client)) for job in (self._listen, self._refresh)]
                try:
                    await self._over.wait()
                finally:
                    for job in jobs:
                        job.cancel()
        except Exception as error:
            failure = self._explained(error)
            self._lose(str(failure))
            return failure
        return None

    def _new_client(self) -> Client:
        definition = self._entry
        surroundings = self._surroundings
        return Client(
            http_transport(definition, surroundings.profile, self._answered, self._lose)
            if definition.url
            else stdio_transport(definition, surroundings.environment, self._log, self._lose),
            mode="legacy" if definition.legacy_sse else "auto",
            client_info=_US,
            message_handler=self._notified,
            cache=None,
            validate_tool_results=False,  # The call has run by then, and its result is of use.
        )

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[Client]:
        if self.lost:
            raise NotDelivered(self.lost)
        try:
            yield self._client.result()
        except Exception as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> ServerError:
        causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ServerError):
                return cause
            if isinstance(cause, OAuthError):
                return explain_oauth_error(cause)
            if isinstance(cause, SessionNotFoundError):
                self._lose(f"It ended the session: {cause}.")
                return NotDelivered(self.lost)
        if network := next((c for c in causes if isinstance(c, httpx2.RequestError)), None):
            reason = f"The connection failed: {str(network).rstrip('.') or type(network).__name__}."
            if isinstance(network, httpx2.ConnectError) or self._entry.legacy_sse:
                self._lose(reason)
            return ServerError(reason)
        if isinstance(causes[0], ConnectionClosedError):
            self._lose(f"The connection closed: {causes[0]}.")
            return ServerError(self.lost)
        said = str(causes[0]).rstrip(".") or type(causes[0]).__name__
        return ServerError(f"{self._refusal}{said}.")

    def _lose(self, reason: str) -> None:
        self.lost = self.lost or reason
        self._over.set()

    def _answered(self, response: httpx2.Response) -> None:
        status = f"HTTP {response.status_code} {response.reason_phrase}: "
        self._refusal = status if response.is_error else ""

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _listen(self, client: Client) -> None:
        """Since the 2026 protocol, only a client that asks is told of changes."""
        offered = client.server_capabilities.tools
        if offered and offered.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):  # The tools that we know of still work.
                async with client.listen(tools_list_changed=True) as changes:
                    self._stale.set()  # One may have come before we asked.
                    async for _ in changes:
                        self._stale.set()

    async def _refresh(self, client: Client) -> None:
        while await self._stale.wait():
            self._stale.clear()
            with suppress(Exception):
                async with asyncio.timeout(self._entry.timeout):
                    tools = await _tools(client)
                if tools != self.tools:
                    self.tools = tools
                    self._changed()
            await asyncio.sleep(0.25)  # A server that never stops announcing costs little.


async def _tools(client: Client) -> list[JsonObject]:
    return await _every(client.list_tools, "tools")


async def _every(fetch: Callable[..., Awaitable[Any]], field: str) -> list[JsonObject]:
    """All pages of a list. A server that does not know the list has nothing on it."""
    items: list[JsonObject] = []
    cursors: list[str | None] = [None]
    while len(items) <= _MOST_ITEMS and len(cursors) <= _MOST_PAGES:
        if cursors[-1] in cursors[:-1] or cursors[-1] == "":
            return items
        try:
            page = await fetch(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and type(error) is MCPError:
                return items
            raise
        items += map(_plain, getattr(page, field))
        cursors.append(page.next_cursor)
    raise ServerError(f"It lists over {_MOST_ITEMS:,} {field}, or over {_MOST_PAGES:,} pages.")


def _plain(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _causes(member)
    elif error:
        yield error
        yield from _causes(error.__cause__)
